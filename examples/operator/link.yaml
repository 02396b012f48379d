apiVersion: example.com/v1
kind: Link
metadata:
  name: docs
spec:
  url: https://example.com/docs
