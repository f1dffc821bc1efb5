apiVersion: v1
kind: Namespace
metadata:
  name: streamda
  labels:
    pod-security.kubernetes.io/enforce: restricted
