# With the address and the version given, kubeadm does not go looking for them.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "@ADDRESS@"}
nodeRegistration: {name: node, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
certificatesDir: "@STATE@/pki"
networking: {serviceSubnet: 10.96.0.0/16}
