apiVersion: example.com/v1
kind: Bucket
metadata:
  name: videos
spec:
  sizeGB: 500
