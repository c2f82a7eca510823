# An object may come before its CRD.
apiVersion: chart.example.com/v1
kind: Theme
metadata:
  name: $name
spec:
  colour: teal
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: themes.chart.example.com
spec:
  group: chart.example.com
  names: {kind: Theme, plural: themes}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
