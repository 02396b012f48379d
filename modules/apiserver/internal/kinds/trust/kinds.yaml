# Unknown fields are kept so that validation can refuse them: a misspelt condition that was pruned would widen the trust.
ServiceAccountTrustPolicy:
  plural: serviceaccounttrustpolicies
  parent: ServiceAccount
  description: Says who may obtain the parent ServiceAccount's tokens without a Rise credential. The namespace is NAMESPACE--ACCOUNT.
  columns: &columns
    - {name: Issuer, type: string, jsonPath: .spec.issuer}
  spec: &spec
    x-kubernetes-preserve-unknown-fields: true
    properties:
      issuer: {type: string, description: The https URL of the OIDC issuer whose JWTs are accepted. It cannot change.}
      claims:
        type: object
        description: 'The claims that a JWT must have, aud among them. "*" in a value stands for any text.'
        additionalProperties: {type: string}
      condition: {type: string, description: A CEL expression over the variable claims that must also be true.}
      publicKey: {type: string, description: "In place of the other fields, a PEM public key whose holder may sign assertions."}

ControllerTrustPolicy:
  plural: controllertrustpolicies
  parent: Controller
  description: Says who may obtain the parent Controller's tokens without a Rise credential. The namespace is the Controller's name.
  columns: *columns
  spec: *spec
