---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: reconcilequeues.reconq.dev
spec:
  group: reconq.dev
  names:
    kind: ReconcileQueue
    listKind: ReconcileQueueList
    plural: reconcilequeues
    singular: reconcilequeue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.for.kind
      name: For
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          ReconcileQueue describes one queue: the events that feed it, and how its keys
          are retried and limited.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: 'Spec may be empty: such a queue is fed by Enqueue alone.'
            properties:
              fairness:
                description: 'Fairness says who takes turns at equal priority. Default:
                  None.'
                enum:
                - None
                - Namespace
                - Group
                type: string
              for:
                description: For names the kind that the keys refer to, and watches
                  it.
                properties:
                  apiVersion:
                    description: APIVersion is the group and version, such as apps/v1.
                    minLength: 1
                    type: string
                  fieldSelector:
                    description: FieldSelector narrows the source by fields, such
                      as status.phase=Running.
                    type: string
                  kind:
                    description: Kind is the kind, such as Deployment.
                    minLength: 1
                    type: string
                  labelSelector:
                    description: LabelSelector narrows the source by labels.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  namespaces:
                    description: 'Namespaces narrows the source to these namespaces.
                      Default: all.'
                    items:
                      type: string
                    type: array
                  triggers:
                    description: 'Triggers choose the events that count; the first
                      match decides. Default: every change.'
                    items:
                      description: |-
                        Trigger matches an event when all of Events, Changed and When do, and says
                        how it is enqueued. At most one of Throttle, Debounce and Delay is set.
                      properties:
                        backoff:
                          description: 'Backoff says what the event does to a failing
                            key. Default: Bypass.'
                          enum:
                          - Bypass
                          - Reset
                          - Wait
                          type: string
                        changed:
                          description: Changed narrows Updates to those in which any
                            of these paths differs.
                          items:
                            type: string
                          type: array
                        debounce:
                          description: Debounce runs the key once its events pause.
                          properties:
                            max:
                              description: Max is the longest wait after the first
                                event.
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration such as 30s, from 1ms
                                  to 87600h
                                rule: duration(self) >= duration('1ms') && duration(self)
                                  <= duration('87600h')
                            quiet:
                              description: Quiet is the length of the pause.
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration such as 30s, from 1ms
                                  to 87600h
                                rule: duration(self) >= duration('1ms') && duration(self)
                                  <= duration('87600h')
                          required:
                          - max
                          - quiet
                          type: object
                          x-kubernetes-validations:
                          - message: max must be at least quiet
                            rule: duration(self.max) >= duration(self.quiet)
                        delay:
                          description: Delay sets the key's timer, which outlives
                            an earlier run.
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 30s, from 1ms to 87600h,
                              or 0s
                            rule: duration(self) == duration('0s') || duration(self)
                              >= duration('1ms') && duration(self) <= duration('87600h')
                        events:
                          description: 'Events are the types of event that match.
                            Default: all, or Update if Changed is set.'
                          items:
                            description: EventType is what happened to an object.
                            enum:
                            - Create
                            - Update
                            - Delete
                            type: string
                          type: array
                        interrupt:
                          description: 'Interrupt asks the key''s run to stop, if
                            it has one, so that the next starts at once. Default:
                            false.'
                          type: boolean
                        priority:
                          description: 'Priority is from -100 to 100; higher runs
                            first. Default: 0.'
                          format: int32
                          maximum: 100
                          minimum: -100
                          type: integer
                        throttle:
                          description: Throttle runs the key once, this long after
                            the first event.
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 30s, from 1ms to 87600h,
                              or 0s
                            rule: duration(self) == duration('0s') || duration(self)
                              >= duration('1ms') && duration(self) <= duration('87600h')
                        when:
                          description: When is a CEL condition over object and oldObject.
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: a trigger has at most one of throttle, debounce and
                          delay
                        rule: '(has(self.throttle) ? 1 : 0) + (has(self.debounce)
                          ? 1 : 0) + (has(self.delay) ? 1 : 0) <= 1'
                      - message: a trigger with a delay cannot interrupt
                        rule: '!has(self.interrupt) || !self.interrupt || !has(self.delay)
                          || duration(self.delay) == duration(''0s'')'
                    maxItems: 64
                    type: array
                required:
                - apiVersion
                - kind
                type: object
              groups:
                description: 'Groups divides the keys, and has the limits of each
                  group. Default: none.'
                properties:
                  breaker:
                    description: 'Breaker stops a group whose runs keep failing. Default:
                      none.'
                    properties:
                      cooldown:
                        description: 'Cooldown is the first wait, and doubles up to
                          retry.maxDelay. Default: 30s.'
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 30s, from 1ms to 87600h
                          rule: duration(self) >= duration('1ms') && duration(self)
                            <= duration('87600h')
                      failures:
                        description: Failures is how many runs in a row, of more than
                          one key, must fail to open it.
                        format: int32
                        minimum: 2
                        type: integer
                    required:
                    - failures
                    type: object
                  maxInFlight:
                    description: 'MaxInFlight bounds a group''s leases at once. Default:
                      0, no limit.'
                    format: int32
                    minimum: 0
                    type: integer
                  of:
                    description: Of names the keys' objects. It is needed only beside
                      Path, in a queue without for.
                    properties:
                      apiVersion:
                        description: APIVersion is the group and version, such as
                          apps/v1.
                        minLength: 1
                        type: string
                      fieldSelector:
                        description: FieldSelector narrows the source by fields, such
                          as status.phase=Running.
                        type: string
                      kind:
                        description: Kind is the kind, such as Deployment.
                        minLength: 1
                        type: string
                      labelSelector:
                        description: LabelSelector narrows the source by labels.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                      namespaces:
                        description: 'Namespaces narrows the source to these namespaces.
                          Default: all.'
                        items:
                          type: string
                        type: array
                    required:
                    - apiVersion
                    - kind
                    type: object
                  path:
                    description: 'Path leads to the group''s name in the key''s object.
                      Default: the group is the key''s namespace.'
                    type: string
                  rateLimit:
                    description: 'RateLimit bounds a group''s leases per period. Default:
                      none.'
                    properties:
                      burst:
                        description: |-
                          Burst is how many leases may start at once after a lull. Default: what
                          the limit allows in 100ms, at least 1 and at most Limit.
                        format: int32
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      limit:
                        description: Limit is the number of leases per period.
                        format: int32
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      period:
                        description: 'Period is the time that Limit is spread over.
                          Default: 1s.'
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 30s, from 1ms to 87600h
                          rule: duration(self) >= duration('1ms') && duration(self)
                            <= duration('87600h')
                    required:
                    - limit
                    type: object
                type: object
                x-kubernetes-validations:
                - message: of says where path is read; add path, or remove of
                  rule: '!has(self.of) || has(self.path) && size(self.path) > 0'
              history:
                description: 'History bounds what the queue remembers of its runs.
                  Default: 4Mi, and 10 runs of each key.'
                properties:
                  maxSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'MaxSize is the most of the store''s memory that
                      it takes, from 64Ki to 1Gi. 0 turns it off. Default: 4Mi.'
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  runsPerKey:
                    description: 'RunsPerKey is how many runs of a key are kept. It
                      takes 7 to tell a loop. Default: 10.'
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
              leaseTTL:
                description: 'LeaseTTL is how long a lease lasts unless it is renewed.
                  Default: 15s.'
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, from 500ms to 87600h
                  rule: duration(self) >= duration('500ms') && duration(self) <= duration('87600h')
              maxInFlight:
                description: 'MaxInFlight bounds leases at once, over all brokers.
                  Default: 0, no limit.'
                format: int32
                minimum: 0
                type: integer
              maxKeys:
                description: 'MaxKeys is the size past which Enqueue refuses new keys.
                  Default: 5,000,000.'
                format: int32
                minimum: 1
                type: integer
              minInterval:
                description: 'MinInterval is the least time between the starts of
                  two runs of one key. Default: none.'
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, from 1ms to 87600h, or
                    0s
                  rule: duration(self) == duration('0s') || duration(self) >= duration('1ms')
                    && duration(self) <= duration('87600h')
              parkedTTL:
                description: 'ParkedTTL is how long a parked key is kept. Default:
                  168h.'
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, from 1ms to 87600h
                  rule: duration(self) >= duration('1ms') && duration(self) <= duration('87600h')
              rateLimit:
                description: 'RateLimit bounds leases per period, over all brokers.
                  Default: none.'
                properties:
                  burst:
                    description: |-
                      Burst is how many leases may start at once after a lull. Default: what
                      the limit allows in 100ms, at least 1 and at most Limit.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  limit:
                    description: Limit is the number of leases per period.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  period:
                    description: 'Period is the time that Limit is spread over. Default:
                      1s.'
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30s, from 1ms to 87600h
                      rule: duration(self) >= duration('1ms') && duration(self) <=
                        duration('87600h')
                required:
                - limit
                type: object
              requeueJitterPercent:
                description: 'RequeueJitterPercent is the most that is added to a
                  worker''s requeue delay. Default: 0.'
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              requires:
                description: Requires keeps the queue pending until these objects
                  exist and pass their checks.
                items:
                  description: Requirement is an object without which a queue stays
                    pending.
                  properties:
                    apiVersion:
                      description: APIVersion is the group and version, such as apps/v1.
                      minLength: 1
                      type: string
                    kind:
                      description: Kind is the kind, such as Deployment.
                      minLength: 1
                      type: string
                    name:
                      description: Name is the name of the object.
                      minLength: 1
                      type: string
                    namespace:
                      description: Namespace is left out for a cluster-scoped object.
                      type: string
                    when:
                      description: 'When is a CEL condition over object. Default:
                        it is enough that the object exists.'
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                type: array
              resyncPeriod:
                description: 'ResyncPeriod is how often every object of the for kind
                  is enqueued. Default: never.'
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, from 100ms to 87600h, or
                    0s
                  rule: duration(self) == duration('0s') || duration(self) >= duration('100ms')
                    && duration(self) <= duration('87600h')
              retry:
                description: Retry says how failing keys run again.
                properties:
                  giveUpAfter:
                    description: |-
                      GiveUpAfter parks a key only once it has been failing for this long. With MaxAttempts, both
                      must be reached. Default: none.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30s, from 1ms to 87600h,
                        or 0s
                      rule: duration(self) == duration('0s') || duration(self) >=
                        duration('1ms') && duration(self) <= duration('87600h')
                  initialDelay:
                    description: 'InitialDelay follows the first failure, and doubles
                      with each further one. Default: 5ms.'
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30s, from 1ms to 87600h
                      rule: duration(self) >= duration('1ms') && duration(self) <=
                        duration('87600h')
                  jitterPercent:
                    description: 'JitterPercent is the most that is added to each
                      delay. Default: 10.'
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  maxAttempts:
                    description: 'MaxAttempts is the number of failures that parks
                      a key. Default: 0, no limit.'
                    format: int32
                    minimum: 0
                    type: integer
                  maxDelay:
                    description: 'MaxDelay is where the doubling stops. Default: 1000s.'
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30s, from 1ms to 87600h
                      rule: duration(self) >= duration('1ms') && duration(self) <=
                        duration('87600h')
                  maxInFlight:
                    description: 'MaxInFlight bounds retries at once. Default: 0,
                      no limit.'
                    format: int32
                    minimum: 0
                    type: integer
                  rateLimit:
                    description: 'RateLimit bounds retries per period. Default: none.'
                    properties:
                      burst:
                        description: |-
                          Burst is how many leases may start at once after a lull. Default: what
                          the limit allows in 100ms, at least 1 and at most Limit.
                        format: int32
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      limit:
                        description: Limit is the number of leases per period.
                        format: int32
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      period:
                        description: 'Period is the time that Limit is spread over.
                          Default: 1s.'
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 30s, from 1ms to 87600h
                          rule: duration(self) >= duration('1ms') && duration(self)
                            <= duration('87600h')
                    required:
                    - limit
                    type: object
                type: object
                x-kubernetes-validations:
                - message: maxDelay must be at least initialDelay
                  rule: '!has(self.initialDelay) || !has(self.maxDelay) || duration(self.maxDelay)
                    >= duration(self.initialDelay)'
              runTimeout:
                description: 'RunTimeout is how long after its start a lease can still
                  be renewed. Default: for ever.'
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30s, from 1ms to 87600h, or
                    0s
                  rule: duration(self) == duration('0s') || duration(self) >= duration('1ms')
                    && duration(self) <= duration('87600h')
              shareObjects:
                description: |-
                  ShareObjects lets the queue's workers read objects through the brokers, and declare
                  watches. It shows them what the brokers can see. Default: false.
                type: boolean
              watches:
                description: Watches turn events on other kinds into keys.
                items:
                  description: Watch turns events on a kind into keys.
                  properties:
                    apiVersion:
                      description: APIVersion is the group and version, such as apps/v1.
                      minLength: 1
                      type: string
                    fieldSelector:
                      description: FieldSelector narrows the source by fields, such
                        as status.phase=Running.
                      type: string
                    kind:
                      description: Kind is the kind, such as Deployment.
                      minLength: 1
                      type: string
                    labelSelector:
                      description: LabelSelector narrows the source by labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    map:
                      description: Map finds the keys of an object.
                      properties:
                        all:
                          description: All maps to every for object in the object's
                            namespace, or in the cluster. A Namespace counts as being
                            in itself.
                          enum:
                          - Namespace
                          - Cluster
                          type: string
                        annotation:
                          description: Annotation maps to the for objects that this
                            annotation names, with commas between them.
                          type: string
                        existingOnly:
                          description: 'ExistingOnly leaves out each key whose for
                            object does not exist, or does not pass the selectors
                            of for. Default: false.'
                          type: boolean
                        keys:
                          description: Keys is a CEL expression over object that returns
                            the keys.
                          type: string
                        label:
                          description: Label maps to the for object that is named
                            in this label.
                          type: string
                        owner:
                          description: Owner maps to the object's owner, if that is
                            of the for kind.
                          properties:
                            controllerOnly:
                              description: 'ControllerOnly maps to the controlling
                                owner alone. With false, every owner of the for kind
                                gets a run. Default: true.'
                              type: boolean
                          type: object
                        referencedBy:
                          description: ReferencedBy maps to the for objects that point
                            at the object.
                          properties:
                            keys:
                              description: Keys is a CEL expression over the for object
                                that returns the same.
                              type: string
                            path:
                              description: Path leads to names, or to maps with name
                                and optional namespace, kind and apiVersion.
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of path and keys
                            rule: (has(self.path) && size(self.path) > 0) != (has(self.keys)
                              && size(self.keys) > 0)
                        selectedBy:
                          description: SelectedBy maps to the for objects whose selector
                            matches the object.
                          properties:
                            emptyMatches:
                              description: 'EmptyMatches is what an empty selector
                                matches. Default: None.'
                              enum:
                              - None
                              - All
                              type: string
                            labelsPath:
                              description: 'LabelsPath leads to the labels in the
                                watched object. Default: metadata.labels.'
                              type: string
                            missingMatches:
                              description: 'MissingMatches is what a for object without
                                a selector matches. Default: the same as EmptyMatches.'
                              enum:
                              - None
                              - All
                              type: string
                            namespaces:
                              description: 'Namespaces is where a selector matches
                                objects: in its for object''s namespace, or in all.
                                Default: Same.'
                              enum:
                              - Same
                              - All
                              type: string
                            path:
                              description: Path leads to a label selector, or a plain
                                label map, in the for object.
                              minLength: 1
                              type: string
                          required:
                          - path
                          type: object
                        via:
                          description: Via first climbs controlling owners through
                            these kinds. It stands beside Owner or ReferencedBy.
                          items:
                            description: Resource names a kind of object.
                            properties:
                              apiVersion:
                                description: APIVersion is the group and version,
                                  such as apps/v1.
                                minLength: 1
                                type: string
                              kind:
                                description: Kind is the kind, such as Deployment.
                                minLength: 1
                                type: string
                            required:
                            - apiVersion
                            - kind
                            type: object
                          type: array
                        worker:
                          description: |-
                            Worker leaves the keys to the workers that declare a watch of this kind. The watch's
                            triggers then stand in front of their handlers. It needs shareObjects.
                          type: object
                      type: object
                    name:
                      description: 'Name is unique in the queue. Default: the kind
                        in lower case.'
                      type: string
                    namespaces:
                      description: 'Namespaces narrows the source to these namespaces.
                        Default: all.'
                      items:
                        type: string
                      type: array
                    optional:
                      description: Optional lets the queue run while this watch is
                        pending.
                      type: boolean
                    triggers:
                      description: 'Triggers choose the events that count; the first
                        match decides. Default: every change.'
                      items:
                        description: |-
                          Trigger matches an event when all of Events, Changed and When do, and says
                          how it is enqueued. At most one of Throttle, Debounce and Delay is set.
                        properties:
                          backoff:
                            description: 'Backoff says what the event does to a failing
                              key. Default: Bypass.'
                            enum:
                            - Bypass
                            - Reset
                            - Wait
                            type: string
                          changed:
                            description: Changed narrows Updates to those in which
                              any of these paths differs.
                            items:
                              type: string
                            type: array
                          debounce:
                            description: Debounce runs the key once its events pause.
                            properties:
                              max:
                                description: Max is the longest wait after the first
                                  event.
                                type: string
                                x-kubernetes-validations:
                                - message: must be a duration such as 30s, from 1ms
                                    to 87600h
                                  rule: duration(self) >= duration('1ms') && duration(self)
                                    <= duration('87600h')
                              quiet:
                                description: Quiet is the length of the pause.
                                type: string
                                x-kubernetes-validations:
                                - message: must be a duration such as 30s, from 1ms
                                    to 87600h
                                  rule: duration(self) >= duration('1ms') && duration(self)
                                    <= duration('87600h')
                            required:
                            - max
                            - quiet
                            type: object
                            x-kubernetes-validations:
                            - message: max must be at least quiet
                              rule: duration(self.max) >= duration(self.quiet)
                          delay:
                            description: Delay sets the key's timer, which outlives
                              an earlier run.
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration such as 30s, from 1ms to
                                87600h, or 0s
                              rule: duration(self) == duration('0s') || duration(self)
                                >= duration('1ms') && duration(self) <= duration('87600h')
                          events:
                            description: 'Events are the types of event that match.
                              Default: all, or Update if Changed is set.'
                            items:
                              description: EventType is what happened to an object.
                              enum:
                              - Create
                              - Update
                              - Delete
                              type: string
                            type: array
                          interrupt:
                            description: 'Interrupt asks the key''s run to stop, if
                              it has one, so that the next starts at once. Default:
                              false.'
                            type: boolean
                          priority:
                            description: 'Priority is from -100 to 100; higher runs
                              first. Default: 0.'
                            format: int32
                            maximum: 100
                            minimum: -100
                            type: integer
                          throttle:
                            description: Throttle runs the key once, this long after
                              the first event.
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration such as 30s, from 1ms to
                                87600h, or 0s
                              rule: duration(self) == duration('0s') || duration(self)
                                >= duration('1ms') && duration(self) <= duration('87600h')
                          when:
                            description: When is a CEL condition over object and oldObject.
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: a trigger has at most one of throttle, debounce
                            and delay
                          rule: '(has(self.throttle) ? 1 : 0) + (has(self.debounce)
                            ? 1 : 0) + (has(self.delay) ? 1 : 0) <= 1'
                        - message: a trigger with a delay cannot interrupt
                          rule: '!has(self.interrupt) || !self.interrupt || !has(self.delay)
                            || duration(self.delay) == duration(''0s'')'
                      maxItems: 64
                      type: array
                  required:
                  - apiVersion
                  - kind
                  - map
                  type: object
                maxItems: 256
                type: array
            type: object
          status:
            description: Status is written by the brokers. In a file it is ignored.
            properties:
              conditions:
                description: |-
                  Conditions are Accepted (the spec is valid, and no file overrides it), Ready (the queue is active
                  by this spec), and Warning, which is there only while a path in the spec can never give a value.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: ObservedGeneration is the generation that the conditions
                  speak of.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
