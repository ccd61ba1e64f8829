# yaml-language-server: $schema=../schema/policy.schema.json
#
# EKS: run jobs on the stateless node groups, on spot where there is room.
#
# This only steers. Beside the default policy, `jobpack check` will point out that packing outweighs
# the preference, and that protection cannot stop a reclaim.
apiVersion: jobpack.dev/v1
kind: Policy
metadata:
  name: eks-spot
spec:
  match:
    # Add ReplicaSet to steer Deployments too.
    owners: [Job, Workflow]
  spot:
    provider: eks
    mode: prefer
  # EKS does not taint spot nodes. This is a taint that you give the group, to keep other pods off.
  tolerations:
    - {key: spotInstance, operator: Equal, value: "true", effect: PreferNoSchedule}
  nodeAffinity:
    # A group that scales from zero must advertise this label, or it never grows.
    required:
      - {key: nodegroup-type, operator: In, values: [stateless]}
