from .errors import ConvergenceError as ConvergenceError
from .errors import InfeasibleError as InfeasibleError
from .errors import InputError as InputError
from .errors import KintegError as KintegError
from .errors import TooLargeError as TooLargeError
from .tables.knowledge import KnowledgeBase as KnowledgeBase
