Organization:
  plural: organizations
  shortNames: [org]
  description: A tenant, which administers itself. It is also the namespace of the same name.
  slotted: true
  columns: &columns
    - {name: Display Name, type: string, jsonPath: .spec.displayName}
    - {name: Owner, type: string, jsonPath: .metadata.labels.rise\.dev/owner}
  spec:
    properties:
      displayName: &displayName {type: string, maxLength: 256, description: The name to show to people.}
      description: &description {type: string, maxLength: 4096, description: What this scope is for.}
      initialAdmin:
        type: string
        maxLength: 63
        description: The name of a User who becomes the Organization's first admin. It has an effect only on creation.

Project:
  plural: projects
  parent: Organization
  description: A part of an Organization. It is also the namespace ORGANIZATION--PROJECT.
  slotted: true
  columns: *columns
  spec:
    properties: {displayName: *displayName, description: *description}

Environment:
  plural: environments
  parent: Project
  description: A stage of a Project. It is also the namespace ORGANIZATION--PROJECT--ENVIRONMENT.
  slotted: true
  columns: *columns
  spec:
    properties: {displayName: *displayName, description: *description}
