# Spot groups for jobs in an existing EKS cluster, and Cluster Autoscaler's role.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: my-cluster
  region: eu-west-1
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: cluster-autoscaler, namespace: kube-system}
      wellKnownPolicies: {autoScaler: true}
# EKS gives managed groups the tags that auto-discovery looks for.
managedNodeGroups:
  - name: jobs-a
    availabilityZones: [eu-west-1a]
    spot: true
    instanceTypes: [m5.xlarge, m6i.xlarge, m6a.xlarge, m7i.xlarge]
    minSize: 0
    desiredCapacity: 0
    maxSize: 20
    privateNetworking: true
    labels: {nodegroup-type: stateless}
    taints: [{key: spotInstance, value: "true", effect: PreferNoSchedule}]
    propagateASGTags: true
  - name: jobs-b
    availabilityZones: [eu-west-1b]
    spot: true
    instanceTypes: [m5.xlarge, m6i.xlarge, m6a.xlarge, m7i.xlarge]
    minSize: 0
    desiredCapacity: 0
    maxSize: 20
    privateNetworking: true
    labels: {nodegroup-type: stateless}
    taints: [{key: spotInstance, value: "true", effect: PreferNoSchedule}]
    propagateASGTags: true
  - name: jobs-c
    availabilityZones: [eu-west-1c]
    spot: true
    instanceTypes: [m5.xlarge, m6i.xlarge, m6a.xlarge, m7i.xlarge]
    minSize: 0
    desiredCapacity: 0
    maxSize: 20
    privateNetworking: true
    labels: {nodegroup-type: stateless}
    taints: [{key: spotInstance, value: "true", effect: PreferNoSchedule}]
    propagateASGTags: true
