from guards.import_circles import Crate
from harness.cache import REPOSITORY


def test_no_files_import_each_other():
    assert list(Crate(REPOSITORY / "src").circles()) == []


def test_a_circle_is_found_through_a_re_export_and_not_in_a_comment(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "lib.rs").write_text("mod a;\nmod b;\n")
    (tmp_path / "a/mod.rs").write_text("mod inner;\npub use inner::Thing;\n")
    (tmp_path / "b.rs").write_text("use crate::{a::{self, Thing}};\npub fn make() -> Thing { Thing }\n")
    (tmp_path / "a/inner.rs").write_text("// See crate::b::make.\npub struct Thing;\n")
    assert list(Crate(tmp_path).circles()) == []
    (tmp_path / "a/inner.rs").write_text("pub struct Thing;\nfn again() { super::super::b::make(); }\n")
    (circle,) = Crate(tmp_path).circles()
    assert set(circle) == {tmp_path / "a/inner.rs", tmp_path / "b.rs"}
