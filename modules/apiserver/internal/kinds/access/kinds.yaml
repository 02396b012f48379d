# Policy keeps unknown fields so that validation can refuse them: a misspelt limit that was pruned would widen a grant.
User:
  plural: users
  description: A person. Policy names one as user:NAME.
  columns:
    - &displayName {name: Display Name, type: string, jsonPath: .spec.displayName}
    - {name: Email, type: string, jsonPath: .spec.primaryEmail}
    - &activeColumn {name: Active, type: boolean, jsonPath: .spec.active}
  spec:
    properties:
      displayName: &name {type: string, maxLength: 256, description: The name to show to people.}
      primaryEmail: {type: string, maxLength: 320, description: Where to reach the person. It never links accounts.}
      active: &active {type: boolean, default: true, description: "Whether it can be used. Setting it to false ends its tokens at once."}

UserIdentity:
  plural: useridentities
  parent: User
  description: A login at an identity provider that leads to the parent User, whose name is the namespace.
  columns:
    - {name: Issuer, type: string, jsonPath: .spec.issuer}
    - {name: Subject, type: string, jsonPath: .spec.subject}
    - *activeColumn
  spec:
    properties:
      issuer: {type: string, description: The provider's issuer URL. It cannot change.}
      subject: {type: string, description: The account's ID at the provider. It cannot change.}
      active: {type: boolean, default: true, description: Whether the login is accepted.}

Group:
  plural: groups
  parent: Organization
  description: A set of Users. Policy names one as group:ORGANIZATION/NAME.
  columns: [*displayName]
  spec:
    properties: {displayName: *name}

GroupMembership:
  plural: groupmemberships
  parent: Group
  description: Puts a User in the parent Group. The namespace is ORGANIZATION--GROUP.
  columns:
    - {name: User, type: string, jsonPath: .spec.userRef.name}
  spec:
    properties:
      userRef:
        type: object
        description: The member. It cannot change.
        properties:
          name: {type: string, description: The User's name.}
          uid: {type: string, description: "The User's UID, so that a later namesake inherits nothing. The server fills it in."}

Controller:
  plural: controllers
  description: A program that acts across Organizations. Policy names one as controller:NAME.
  columns:
    - *activeColumn
    - {name: Endpoint, type: string, jsonPath: .spec.endpoint}
  spec:
    properties:
      active: *active
      endpoint: {type: string, description: The HTTPS URL that forwarded subresources go to. Only operators set it.}
      caBundle: {type: string, format: byte, description: The PEM certificates that verify the endpoint. Only operators set it.}

Role:
  plural: roles
  shortNames: [orgrole]
  parent: Organization
  description: Statements that an Organization's RoleBindings can grant.
  spec: &role
    x-kubernetes-preserve-unknown-fields: true
    properties:
      statements:
        type: array
        description: What is allowed and denied. A Deny beats any Allow.
        items:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            effect: {type: string, description: Allow or Deny.}
            verbs: {x-kubernetes-preserve-unknown-fields: true, description: 'A list of verbs, or "*".'}
            kinds: {x-kubernetes-preserve-unknown-fields: true, description: 'A list of GROUP/Kind or GROUP/*, or "*". The core group is "core".'}
            subresources: {x-kubernetes-preserve-unknown-fields: true, description: 'A list of subresources, or "*". Without it, only the main resource matches.'}
            names: {x-kubernetes-preserve-unknown-fields: true, description: 'A list of names, or "*". It never matches a create.'}

PlatformRole:
  plural: platformroles
  description: Statements that any binding can grant.
  spec: *role

RoleBinding:
  plural: rolebindings
  shortNames: [orgrolebinding]
  parent: Organization
  description: Gives members of the Organization a role over part of it.
  columns: &bindingColumns
    - {name: Subject, type: string, jsonPath: .spec.subject}
    - {name: Role, type: string, jsonPath: .spec.roleRef.name}
    - {name: Scope, type: string, jsonPath: .spec.scope}
    - {name: Selector, type: string, jsonPath: .spec.labelSelector.key, priority: 1}
  spec: &binding
    x-kubernetes-preserve-unknown-fields: true
    properties:
      subject: {type: string, description: "Who gets the role: one subject, or a template that reads the selected label."}
      scope: {type: string, description: '"*", or GROUP/Kind/ANCESTORS/NAME for an object and everything below it.'}
      labelSelector:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        description: Narrows the binding to objects with this effective label.
        properties:
          key: {type: string, description: The label's key.}
          value: {type: string, description: The label's value. Only a template may leave it out.}
      roleRef:
        type: object
        description: The role. One that does not exist grants nothing.
        properties:
          kind: {type: string, description: "PlatformRole or, in a RoleBinding, Role."}
          name: {type: string, description: The role's name.}
      subjectMembership:
        type: string
        description: "In a PlatformRoleBinding: Any, or ResourceOrganization to reach only members of the object's Organization."

PlatformRoleBinding:
  plural: platformrolebindings
  description: Gives anyone a role over anything. No Organization can lift its Denies.
  columns: *bindingColumns
  spec: *binding
