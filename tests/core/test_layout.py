import numpy as np

from kinteg_pgm.core.layout import Layout


def test_both_forms_of_the_index_list_each_variables_tables():
    layout = Layout([2, 3, 2, 4, 2], [(1, 3), (0,), (), (0, 1, 3), (3,)])
    assert layout.tables_of == [[1, 3], [0, 3], [], [0, 3, 4], []]
    starts, tables = layout.table_index
    assert starts[0] == 0
    assert [
        part.tolist() for part in np.split(tables, starts[1:-1])
    ] == layout.tables_of
