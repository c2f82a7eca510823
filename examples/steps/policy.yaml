apiVersion: v1
kind: ConfigMap
metadata:
  namespace: shop
  name: governed
  labels: {example.com/governed: "true", owner: payments}
data: {colour: blue}
