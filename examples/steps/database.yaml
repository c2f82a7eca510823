apiVersion: example.com/v1
kind: Database
metadata: {namespace: shop, name: orders}
spec: {version: "8.0", instances: 2}
