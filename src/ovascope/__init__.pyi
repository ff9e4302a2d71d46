from .analysis.run import analyse as analyse
from .annotations.files import read_annotations as read_annotations
from .core.errors import OvascopeError as OvascopeError
from .core.version import __version__ as __version__
from .models.files import load_model as load_model
from .report.export import write_report as write_report
from .slides.opening import open_slide as open_slide
