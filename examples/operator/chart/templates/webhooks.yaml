{{- /* The certificate is made once: an upgrade keeps the one that the operator is serving. */}}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace "link-operator-tls").data }}
{{- if not $tls }}
  {{- $host := printf "link-operator.%s.svc" .Release.Namespace }}
  {{- $pair := genSelfSignedCert $host nil (list $host) 3650 }}
  {{- $tls = dict "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: link-operator-tls
type: kubernetes.io/tls
data: {{ toJson $tls }}
{{- range $verb, $kind := dict "mutate" "MutatingWebhookConfiguration" "validate" "ValidatingWebhookConfiguration" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: link-operator
webhooks:
  - name: {{ $verb }}.links.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], resources: [links], operations: [CREATE, UPDATE]}
    clientConfig:
      caBundle: {{ get $tls "tls.crt" }}
      service:
        namespace: {{ quote $.Release.Namespace }}
        name: link-operator
        path: /{{ $verb }}-example-com-v1-link
{{- end }}
