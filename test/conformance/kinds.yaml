# The kinds under test. An `example` lists the values to choose from.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: &subresources
        status: {}
        scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}
      selectableFields: [{jsonPath: .spec.color}, {jsonPath: .spec.replicas}]
      additionalPrinterColumns:
        - {name: Replicas, type: integer, jsonPath: .spec.replicas}
        - {name: Ratio, type: number, jsonPath: .spec.ratio, priority: 1}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="a")].status'}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - {rule: '!has(self.limit) || self.replicas <= self.limit', fieldPath: .limit, reason: FieldValueForbidden}
              properties: &fields
                replicas: {type: integer, default: 1, minimum: 0}
                limit: {type: integer, example: [9, 9, 100, 1499366092322157987, 1]}
                color: {type: string, enum: [red, green, blue]}
                note: {type: string, nullable: true, maxLength: 12}
                ratio: {type: number}
                fixed: {type: string, example: [a, a, a, a, b], x-kubernetes-validations: [{rule: self == oldSelf}]}
                size: {x-kubernetes-int-or-string: true}
                tags: {type: array, x-kubernetes-list-type: set, maxItems: 4, items: {type: string}}
                args: {type: array, items: {type: string}}
                ports:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name, protocol]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}, protocol: {type: string, default: TCP}, port: {type: integer, format: int32}}
                env: {type: object, additionalProperties: {type: string}}
                selector: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
                policy: {type: object, default: {}, properties: {retries: {type: integer, default: 3}, wait: {type: string, nullable: true, default: a}}}
            status: &status
              type: object
              properties:
                replicas: {type: integer}
                selector: {type: string}
                seen: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}]}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items: {type: object, required: [type], properties: {type: {type: string}, status: {type: string, default: Unknown}}}
    - name: v2
      served: true
      storage: false
      deprecated: true
      subresources: *subresources
      selectableFields: [{jsonPath: .spec.color}, {jsonPath: .spec.fixed}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                <<: *fields
                replicas: {type: integer}
                color: {type: string, default: red, enum: [red, green, blue]}
            status: *status
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  scope: Namespaced
  names: {kind: Part, plural: parts}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {common: {type: string}, old: {type: string}}}}}
    - name: v2
      served: true
      storage: false
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {common: {type: string}, new: {type: string}}}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  scope: Cluster
  names: {kind: Gadget, plural: gadgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          x-kubernetes-validations: [{rule: self.metadata.name.size() < 40}]
          properties:
            metadata: {type: object, properties: {name: {type: string, maxLength: 50}}}
            spec:
              type: object
              properties:
                color: {type: string, pattern: '^[a-z]*$'}
                when: {type: string, format: date-time}
                blob: {type: string, format: byte}
                enabled: {type: boolean, default: false}
                free: {x-kubernetes-preserve-unknown-fields: true}
                choice: {type: object, properties: {a: {type: string}, b: {type: string}}, not: {required: [a, b]}}
                matrix: {type: array, items: {type: array, items: {type: number, nullable: true}}}
                groups: {type: object, additionalProperties: {type: object, properties: {weight: {type: integer, default: 1}}}}
                grows:
                  type: integer
                  x-kubernetes-validations: [{rule: '!oldSelf.hasValue() || self >= oldSelf.value()', optionalOldSelf: true}]
            status: {type: object, default: {}, properties: {phase: {type: string, default: New}}}
---
kind: CustomResourceDefinition
builtIn: true
spec:
  scope: Namespaced
  names: {kind: ConfigMap, plural: configmaps}
  versions:
    - name: v1
      served: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            data: {type: object, additionalProperties: {type: string}}
            binaryData: {type: object, example: [{x: YQ==}, {z: ""}, {a: Yg==}]}
            immutable: {example: [false, false, false, true]}
---
kind: CustomResourceDefinition
builtIn: true
spec:
  scope: Namespaced
  names: {kind: Secret, plural: secrets}
  versions:
    - name: v1
      served: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            data: {type: object, additionalProperties: {type: string, format: byte}}
            stringData: {type: object, additionalProperties: {type: string}}
            type: {example: [Opaque, Opaque, Opaque, "", example.com/own, kubernetes.io/tls]}
            immutable: {example: [false, false, false, true]}
---
kind: CustomResourceDefinition
builtIn: true
spec:
  scope: Namespaced
  names: {kind: ServiceAccount, plural: serviceaccounts}
  versions:
    - name: v1
      served: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            secrets: {type: array, items: {type: object, required: [name], properties: {name: {type: string}, namespace: {type: string}}}}
            imagePullSecrets: {type: array, items: {type: object, properties: {name: {type: string}}}}
            automountServiceAccountToken: {type: boolean}
---
kind: CustomResourceDefinition
builtIn: true
spec:
  group: coordination.k8s.io
  scope: Namespaced
  names: {kind: Lease, plural: leases}
  versions:
    - name: v1
      served: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                holderIdentity: {type: string}
                leaseDurationSeconds: {type: integer}
                leaseTransitions: {type: integer}
                renewTime: {example: ["2030-01-02T03:04:05.000006Z", "2030-01-02T03:04:05.000000+02:00"]}
---
kind: CustomResourceDefinition
builtIn: true
spec:
  scope: Cluster
  names: {kind: Namespace, plural: namespaces}
  versions: [{name: v1, served: true, schema: {openAPIV3Schema: {type: object, properties: {}}}}]
