apiVersion: v1
kind: Namespace
metadata:
  name: payments
  labels: {registry: private}
---
apiVersion: v1
kind: Secret
metadata: {name: registry-login}
stringData: {password: not-a-real-password}
---
apiVersion: example.com/v1
kind: ClusterSecret
metadata: {name: registry}
spec:
  source: registry-login
  namespaceSelector:
    matchLabels: {registry: private}
