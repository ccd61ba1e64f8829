apiVersion: v2
name: jobpack
description: An admission webhook that packs, protects, steers and right-sizes batch pods
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [batch, jobs, argo-workflows, autoscaling, admission-webhook]
