import pytest

from napari_ucm.io.class_list import FILE_NAME, ClassList, ObjectClass, class_file


def test_ids_do_not_depend_on_the_order_of_use_but_keys_do():
    one, other = (ClassList().including(names) for names in (["dog", "Cat"], ["Cat", "dog"]))
    assert one.ids == other.ids == {"Cat": 1, "dog": 2}
    assert (one.get("dog").key, other.get("dog").key) == ("1", "2")


def test_fixed_ids_outlast_new_renamed_and_removed_classes():
    classes = ClassList().including(["b", "c", "d"]).fixed().including(["a"]).renamed("b", "z").without("c")
    assert classes.ids == {"z": 1, "d": 3, "a": 4}
    assert (classes.current("b"), classes.including(["b"]), classes.added("b").current("b")) == (
        "z",
        classes,
        "b",
    )
    assert classes.renamed("z", "d").ids == {"d": 3, "a": 4}
    assert classes.renamed("z", "d").current("b") == "d"


def test_an_imported_id_is_kept_only_if_it_is_free():
    classes = ClassList().including([ObjectClass("a", 5), ObjectClass("b", 5), ObjectClass("a", 1)])
    assert classes.ids == {"a": 5, "b": 6}
    with pytest.raises(ValueError, match="Two classes have the id 5"):
        classes.changed("b", id=5)
    assert [kind.key for kind in classes.changed("b", key="1")] == [None, "1"]


def test_folders_share_the_list_above_them(tmp_path):
    (train := tmp_path / "images/train").mkdir(parents=True)
    assert class_file(train) == train / FILE_NAME
    classes = ClassList().including(["<b>核</b>", "=1+1"]).fixed().renamed("=1+1", "x")
    classes.save(tmp_path / FILE_NAME)
    assert ClassList.of_folder(train) == classes


@pytest.mark.parametrize(
    ("entries", "message"),
    [('{"name": "a"}, {"name": "a"}', "the name 'a'"), ('{"name": "a", "color": "red"}', "classes.0.color")],
)
def test_a_bad_list_is_named(tmp_path, entries, message):
    (tmp_path / FILE_NAME).write_text(f'{{"classes": [{entries}]}}')
    with pytest.raises(ValueError, match=f"{FILE_NAME}.*{message}"):
        ClassList.of_folder(tmp_path)


def test_a_removed_class_keeps_its_id_and_colour_from_all_others(tmp_path):
    first = ClassList().including(["a", "b", "c"]).fixed()
    first.without("c").without("a").save(tmp_path / FILE_NAME)
    taken = ObjectClass("imported", 1, first.get("b").colour)
    later = (
        ClassList.of_folder(tmp_path).including([taken, *map(str, range(300))]).fixed().including(["c", "a"])
    )
    assert [(later.ids[name], later.get(name).rgb) for name in "abc"] == [
        (kind.id, kind.rgb) for kind in first
    ]
    assert len({kind.rgb for kind in later}) == len(later) == 304
