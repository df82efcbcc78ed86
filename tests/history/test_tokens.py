import pytest

from backscroll.history.tokens import estimate, head
from tests.support.tokenizer import true_count

SAMPLES = [
    "The migration failed because the foreign key was not dropped first. Back up the orders table, then retry.",
    "def total(items: list[Item]) -> int:\n    return sum(item.unit_price * item.count for item in items)\n",
    "2026-03-04T10:22:31Z worker-3 processed batch 88412 in 731 ms (sha 9f2c41d07be3)\n",
    "数据库迁移失败了，因为外键约束没有先删除。请先备份订单表，然后重新执行脚本。",
    "資料庫遷移失敗了，因為外鍵約束沒有先刪除。請先備份訂單表，然後重新執行腳本。",
    "データベースの移行に失敗しました。外部キー制約を先に削除していなかったためです。",
    "데이터베이스 마이그레이션에 실패했습니다. 외래 키 제약 조건을 먼저 삭제하지 않았기 때문입니다.",
]


@pytest.mark.parametrize("text", SAMPLES)
def test_estimate_is_high_but_not_wildly(text):
    assert 1 <= estimate(text * 10) / true_count(text * 10) <= 1.55


@pytest.mark.parametrize("text", SAMPLES)
def test_head_is_a_start_within_the_budget(text):
    start = head(text * 50, 100)
    assert (text * 50).startswith(start)
    assert 85 <= estimate(start) <= 100
