"""The way in: the loads of the checked file, and the saves of its project."""

from functools import cached_property

from torchlint.analysis.query.saved_files.definitions import Definitions
from torchlint.analysis.query.saved_files.loads import Load
from torchlint.analysis.query.saved_files.origins import Origins
from torchlint.analysis.query.saved_files.saves import Save, saves
from torchlint.analysis.query.saved_files.sites import Site
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts
from torchlint.project.modules import LoadedModule, Project


class SavedFiles:
    """Other files are read only when `saves` is, or when a value leads there."""

    def __init__(self, module: LoadedModule, project: Project) -> None:
        self._origins = Origins(Definitions(module, project))
        self._project, self._around = project, project.around(module.source)

    def load(self, call: nodes.Call) -> Load:
        return Load(self._origins, Site(self._origins.definitions.checked, call))

    def sources(self, call: nodes.Call) -> list[Save]:
        """The project's saves that are seen to write what this call loads."""
        load = self.load(call)
        return load.sources(self.saves) if load.may_be_paired else []

    @cached_property
    def saves(self) -> list[Save]:
        return saves(self._origins)

    @cached_property
    def is_default_lifted(self) -> bool:
        """Whether the program sets the variable that turns the default of `weights_only` off."""
        paths = self._around.files_using(*facts.ENVIRONMENT, kinds=("call", "read"))
        return self._around.runs_with(
            *(
                module.source.path
                for module in map(self._project.module_at, paths)
                if module and facts.LIFTING_VARIABLE in module.source.text
                if any(
                    type(node) is nodes.Literal and node.value == facts.LIFTING_VARIABLE
                    for node in nodes.walk(module.ir)
                )
            )
        )
