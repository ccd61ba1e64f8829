# RBAC can only grant all writes to a pod. This narrows them to the ones that pacing, spot,
# resizing and protection make.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods, pods/status, pods/resize]
      operations: [CREATE, UPDATE, DELETE]
variables:
  - name: isUpdate
    expression: request.operation == 'UPDATE'
  # Untyped, so that fields of any later version are compared too.
  - {name: old, expression: "dyn(request.operation == 'CREATE' ? object : oldObject)"}
  - {name: new, expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"}
  - name: oldGates
    expression: variables.old.spec.?schedulingGates.orValue([]).map(gate, gate.name)
  - name: newGates
    expression: variables.new.spec.?schedulingGates.orValue([]).map(gate, gate.name)
  - {name: oldNotes, expression: "variables.old.metadata.?annotations.orValue({})"}
  - {name: newNotes, expression: "variables.new.metadata.?annotations.orValue({})"}
  - name: addedNotes
    expression: variables.newNotes.filter(key, !(key in variables.oldNotes))
  - name: onlyProtects
    expression: >-
      variables.isUpdate && request.userInfo.username.endsWith('-controller')
      && !variables.old.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.kind in ['ReplicaSet', 'StatefulSet', 'DaemonSet', 'ReplicationController'])
      && 'jobpack.dev/protected-late' in variables.newNotes
      && variables.addedNotes.all(key, key in ['jobpack.dev/protected-late', 'jobpack.dev/own-protection',
        'cluster-autoscaler.kubernetes.io/safe-to-evict', 'karpenter.sh/do-not-disrupt'])
      && variables.newNotes[?'cluster-autoscaler.kubernetes.io/safe-to-evict'].orValue('') != 'true'
      && variables.oldNotes.all(key, variables.oldNotes[?key] == variables.newNotes[?key])
      && variables.oldGates == variables.newGates && variables.old.status == variables.new.status
  - name: onlyLiftsOrRestores
    expression: >-
      variables.isUpdate && request.userInfo.username.endsWith('-controller')
      && ('jobpack.dev/policies' in variables.oldNotes || 'jobpack.dev/protected-late' in variables.oldNotes)
      && !('jobpack.dev/own-protection' in variables.oldNotes)
      && ('jobpack.dev/lifted-protection' in variables.oldNotes) != ('jobpack.dev/lifted-protection' in variables.newNotes)
      && [variables.oldNotes, variables.newNotes].all(notes, notes.all(key,
        variables.oldNotes[?key] == variables.newNotes[?key] || key == 'jobpack.dev/lifted-protection'
        || key in ['cluster-autoscaler.kubernetes.io/safe-to-evict', 'karpenter.sh/do-not-disrupt']
          && !(key in variables.oldNotes && key in variables.newNotes)))
      && !(variables.addedNotes.exists(key, key.endsWith('/safe-to-evict') && variables.newNotes[key] == 'true'))
      && variables.oldGates == variables.newGates && variables.old.status == variables.new.status
  # The API server drops all else from a resize.
  - {name: isResize, expression: "request.?subResource.orValue('') == 'resize'"}
  - {name: oldContainers, expression: "variables.old.spec.containers + variables.old.spec.?initContainers.orValue([])"}
  - {name: newContainers, expression: "variables.new.spec.containers + variables.new.spec.?initContainers.orValue([])"}
  # Words such as app:cpu=100m, each as its two halves.
  - name: allowances
    expression: variables.oldNotes[?'jobpack.dev/resizable'].orValue('').split(' ').map(word, word.split('='))
  # Of a gated pod's affinity, the API server lets only that for nodes change.
  - name: mayLeaveSpot
    expression: >-
      'jobpack.dev/spot' in variables.oldNotes && 'jobpack.dev/off-spot' in variables.newNotes
      && variables.old.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution
        == variables.new.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution
validations:
  - message: jobpack may create and delete only placeholder pods, which never run
    expression: "variables.isUpdate || 'jobpack.dev/placeholder' in variables.oldGates"
  - message: jobpack may write only to a pod that has its gate, or take back its nomination, or protect a job
    expression: >-
      variables.onlyProtects || variables.onlyLiftsOrRestores || variables.isResize
      || variables.oldGates.exists(name, name in ['jobpack.dev/pace', 'jobpack.dev/placeholder'])
      || ('jobpack.dev/pace' in variables.oldNotes || 'jobpack.dev/spot' in variables.oldNotes)
      && !has(variables.old.spec.nodeName)
      && has(variables.old.status.nominatedNodeName) && !has(variables.new.status.nominatedNodeName)
      && variables.old.status.?conditions == variables.new.status.?conditions
  - message: jobpack may remove only the gate jobpack.dev/pace
    expression: variables.oldGates.all(name, name == 'jobpack.dev/pace' || name in variables.newGates)
  - message: jobpack may change nothing in a pod's spec but its gate, and the preference for spot that it added
    expression: >-
      !variables.isUpdate || variables.isResize || [variables.old.spec, variables.new.spec].all(spec, spec.all(key,
        key == 'schedulingGates' || key == 'affinity' && variables.mayLeaveSpot
        || variables.old.spec[?key] == variables.new.spec[?key]))
  - message: jobpack may resize a pod only as its annotation jobpack.dev/resizable allows
    expression: >-
      !variables.isResize || variables.oldContainers.all(old, variables.newContainers.all(new,
        old.name != new.name || old.?resizePolicy == new.?resizePolicy && ['requests', 'limits'].all(side,
          ['cpu', 'memory'].all(name,
            old.?resources[?side][?name] == new.?resources[?side][?name]
            || old.?resources[?side][?name].hasValue() && new.?resources[?side][?name].hasValue()
            && variables.allowances.exists(it,
              (side == 'requests' || variables.old.status.?qosClass.orValue('') == 'Guaranteed' && !has(variables.old.spec.nodeName))
                && it[0] == old.name + ':' + name
                && quantity(new.resources[side][name]).compareTo(quantity(it[1])) == 0
              || name == 'memory' && it[0] == old.name + ':limit'
                && quantity(new.resources[side][name]).isGreaterThan(quantity(old.resources[side][name]))
                && !quantity(new.resources[side][name]).isGreaterThan(quantity(it[1])))))))
      && variables.old.spec.?resources == variables.new.spec.?resources
  - message: jobpack may change nothing in a pod's metadata but its own annotations
    expression: >-
      !variables.isUpdate || ['labels', 'ownerReferences', 'finalizers'].all(key,
        variables.old.metadata[?key] == variables.new.metadata[?key])
      && (variables.onlyProtects || variables.onlyLiftsOrRestores
        || [variables.oldNotes, variables.newNotes].all(notes, notes.all(key,
          key.startsWith('jobpack.dev/') && !(key in ['jobpack.dev/resizable', 'jobpack.dev/own-protection'])
          || variables.oldNotes[?key] == variables.newNotes[?key])))
  - message: jobpack may change nothing in a pod's status but its nomination and PodScheduled
    expression: >-
      !variables.isUpdate || variables.isResize || [variables.old.status, variables.new.status].all(status, status.all(key,
        key in ['nominatedNodeName', 'conditions'] || variables.old.status[?key] == variables.new.status[?key]))
      && variables.old.status.?conditions.orValue([]).filter(c, c.type != 'PodScheduled')
        == variables.new.status.?conditions.orValue([]).filter(c, c.type != 'PodScheduled')
