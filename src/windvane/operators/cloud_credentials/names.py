"""The names that other programs know this operator's objects and marks by."""

GROUP = "cloudcredential.openshift.io"
API_VERSION = f"{GROUP}/v1"

OPERATOR = "cloud-credential-operator"
DEFAULT_NAMESPACE = f"openshift-{OPERATOR}"
ROOT_NAMESPACE = "kube-system"
OLD_CONFIG = f"{OPERATOR}-config"
CLUSTER_OPERATOR = "cloud-credential"
WEBHOOK = "pod-identity-webhook"

FINALIZER = f"{GROUP}/deprovision"
REQUEST = f"{GROUP}/credentials-request"  # on a target Secret: a label that says "true", an annotation that says whose
MODE = f"{GROUP}/mode"
UPGRADEABLE_TO = f"{GROUP}/upgradeable-to"
