# One definition for the three kinds of scope. KIND, PLURAL, SHORT, SCOPE and ABOUT are filled in for each.
spec:
  group: rise.dev
  scope: SCOPE
  names: {kind: KIND, plural: PLURAL, shortNames: [SHORT]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Display Name, type: string, jsonPath: .spec.displayName}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: ABOUT
          properties:
            spec:
              type: object
              properties:
                displayName: {type: string, maxLength: 256, description: The name to show to people.}
                description: {type: string, maxLength: 4096, description: What this scope is for.}
                # MORE
            status:
              type: object
              description: What controllers report.
              x-kubernetes-preserve-unknown-fields: true
