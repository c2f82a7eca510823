apiVersion: v1
kind: ConfigMap
metadata: {namespace: shared, name: settings}
data: {colour: blue}
---
apiVersion: example.com/v1
kind: Mirror
metadata: {namespace: shop, name: settings}
spec: {source: settings}
