"""The aliases that public signatures use, for annotating code that passes such values on."""

from windvane._control.reconciler import Handler
from windvane._manager.operator import Dialect
from windvane._manager.parts import On
from windvane._model.meta import ConditionStatus
from windvane._model.selectors import Fields, Labels
from windvane._plan.access import Verb
from windvane._plan.deployment import Deployment
from windvane._plan.webhooks import Registration

__all__ = ["ConditionStatus", "Deployment", "Dialect", "Fields", "Handler", "Labels", "On", "Registration", "Verb"]
