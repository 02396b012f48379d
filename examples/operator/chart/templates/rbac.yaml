apiVersion: v1
kind: ServiceAccount
metadata:
  name: link-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: link-operator
rules:
  - {apiGroups: [example.com], resources: [links], verbs: [get, list, watch, update]}
  - {apiGroups: [example.com], resources: [links/status, links/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: link-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: link-operator}
subjects:
  - {kind: ServiceAccount, name: link-operator, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: link-operator-election
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: link-operator-election
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: link-operator-election}
subjects:
  - {kind: ServiceAccount, name: link-operator, namespace: {{ quote .Release.Namespace }}}
