apiVersion: example.com/v1
kind: App
metadata: {namespace: shop, name: front}
spec: {image: "nginx:1.27", features: [service]}
