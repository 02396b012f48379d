apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buckets.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Bucket, plural: buckets}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Tier, type: string, jsonPath: .spec.tier}
        - {name: Size, type: integer, jsonPath: .spec.sizeGB}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                tier: {type: string, enum: [free, paid], default: free}
                sizeGB: {type: integer, minimum: 1, default: 1}
              x-kubernetes-validations:
                - rule: self.tier == 'paid' || self.sizeGB <= 10
                  message: a free bucket holds at most 10 GB
