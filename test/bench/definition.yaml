# The kind that the workload stores. A run replaces the group and the name with its own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: webapps.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: WebApp, plural: webapps}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    selectableFields:
    - jsonPath: .spec.cell
    additionalPrinterColumns:
    - {name: Cell, type: string, jsonPath: .spec.cell}
    - {name: Replicas, type: integer, jsonPath: .spec.scaling.replicas}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: WebApp runs containers behind HTTP routes.
        required: [spec]
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            required: [cell, scaling, containers]
            x-kubernetes-validations:
            - rule: self.tier != 'critical' || self.scaling.min >= 2
              message: a critical app needs at least two replicas
            - rule: '!has(self.routes) || self.routes.all(r, self.containers.exists(c, c.name == r.container))'
              message: every route must name a container
            properties:
              cell:
                type: string
                description: The failure domain that hosts the app.
                maxLength: 63
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                x-kubernetes-validations:
                - {rule: self == oldSelf, message: cell is immutable}
              description: {type: string, maxLength: 1024}
              tier: {type: string, enum: [batch, standard, critical], default: standard}
              paused: {type: boolean, default: false}
              scaling:
                type: object
                required: [replicas, max]
                x-kubernetes-validations:
                - rule: self.min <= self.replicas && self.replicas <= self.max
                  message: replicas must be between min and max
                properties:
                  replicas: {type: integer, format: int32, minimum: 0}
                  min: {type: integer, format: int32, minimum: 0, default: 1}
                  max: {type: integer, format: int32, maximum: 1000}
              rollout:
                type: object
                default: {}
                x-kubernetes-validations:
                - rule: self.strategy == 'Rolling' || !has(self.maxSurge)
                  message: maxSurge needs the Rolling strategy
                properties:
                  strategy: {type: string, enum: [Rolling, Recreate], default: Rolling}
                  maxSurge: {x-kubernetes-int-or-string: true}
                  deadlineSeconds: {type: integer, minimum: 1, default: 600}
              containers:
                type: array
                minItems: 1
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name, image]
                  properties:
                    name: {type: string, maxLength: 63, pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'}
                    image: {type: string, maxLength: 512, pattern: '^[a-z0-9./-]+:[A-Za-z0-9._-]+$'}
                    pullPolicy: {type: string, enum: [Always, IfNotPresent, Never], default: IfNotPresent}
                    args:
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: atomic
                      items: {type: string}
                    env:
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        x-kubernetes-validations:
                        - rule: has(self.value) != has(self.secret)
                          message: set exactly one of value and secret
                        properties:
                          name: {type: string, maxLength: 128, pattern: '^[A-Z_][A-Z0-9_]*$'}
                          value: {type: string}
                          secret: {type: string, maxLength: 253}
                    resources:
                      type: object
                      additionalProperties: {type: string, pattern: '^[0-9]+(m|Mi|Gi)?$'}
              routes:
                type: array
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [host, path]
                items:
                  type: object
                  required: [host, container, port]
                  properties:
                    host: {type: string, format: hostname, maxLength: 253}
                    path: {type: string, pattern: ^/, default: /}
                    container: {type: string, maxLength: 63}
                    port: {type: integer, minimum: 1, maximum: 65535}
                    protocol: {type: string, enum: [HTTP, GRPC], default: HTTP}
          status:
            type: object
            properties:
              readyReplicas: {type: integer, format: int32, minimum: 0}
              conditions:
                type: array
                maxItems: 8
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status, reason, lastTransitionTime]
                  properties:
                    type: {type: string, maxLength: 316}
                    status: {type: string, enum: ['True', 'False', Unknown]}
                    reason: {type: string, maxLength: 1024, pattern: '^[A-Za-z]+$'}
                    message: {type: string, maxLength: 32768}
                    lastTransitionTime: {type: string, format: date-time}
