"""Security groups for pods, and addresses for Windows pods, on EC2: `windvane run vpc-resources`."""
