apiVersion: v1
kind: ConfigMap
metadata:
  name: stamped
  labels: {stamp: "yes"}
data: {colour: blue}
