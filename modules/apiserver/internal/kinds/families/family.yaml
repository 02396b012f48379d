ResourceFamily:
  plural: resourcefamilies
  description: Gives several kinds one pool of names under each parent, and a joint listing. It grants nothing.
  columns:
    - {name: Group, type: string, jsonPath: .spec.group}
    - {name: Family, type: string, jsonPath: .spec.family}
    - {name: Parent, type: string, jsonPath: .spec.parent}
  spec:
    required: [group, family, plural]
    properties:
      group: {type: string, description: The API group of the member kinds. It cannot change.}
      family: {type: string, description: "What the members are called, in the form of a kind. It cannot change."}
      plural: {type: string, description: "The name of the joint listing, and a category for kubectl. It cannot change."}
      singular: {type: string, description: The singular. The default is the family in lower case.}
      shortNames: {type: array, maxItems: 16, items: {type: string}, description: Other names that no kind of the group may take.}
      parent: {type: string, description: "The members' rise.dev/parent, such as rise.dev/Project. Empty means any scope. It cannot change."}
      columns:
        type: array
        maxItems: 32
        description: The joint listing's columns, filled from members' printer columns of the same name. Columns can only be added at the end.
        items:
          type: object
          required: [name, type]
          properties:
            name: {type: string, minLength: 1}
            type: {type: string, enum: [string, integer, number, boolean, date]}
            priority: {type: integer, format: int32, minimum: 0}
