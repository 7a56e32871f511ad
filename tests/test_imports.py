"""The layers are held by `lint-imports`. It has no contract for cycles among single modules."""

from graphlib import TopologicalSorter

import grimp

PACKAGES = "chunkserver", "dfscli", "dfslab", "dfswire", "mrclient", "namenode", "scheduler"


def test_no_module_imports_itself_through_others():
    """Imports inside functions and under TYPE_CHECKING count. A `CycleError` names the modules."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("mrclient.submit.cluster") < order.index("dfscli.commands.jobs.run")
