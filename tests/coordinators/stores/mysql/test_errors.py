from coordinators.model import Failed
from coordinators.stores.mysql.errors import by_number, by_sqlstate


def test_a_commit_that_replication_fails_is_no_mistake_in_the_workload():
    text = "Error on observer while running replication hook 'before_commit'."
    assert by_sqlstate(3100, "HY000", text) is None
    assert type(by_number(3100, text)) is Failed
