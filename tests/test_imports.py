from graphlib import TopologicalSorter

import grimp


def test_import_graph_has_no_cycle():
    """The graph includes the imports inside functions, and those under TYPE_CHECKING."""
    graph = grimp.build_graph("pulsecheck_core", "tasks", "flows", "pulsecheck_cli", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # A cycle raises CycleError.
