"""What people do to the page, in a real browser. The server is in this process, and solves when told to."""

import contextlib
import re

import numpy as np
import pytest
from PIL import Image

import tcoh
from tcoh.data.footage import write_video
from tcoh.review.routes import add_routes
from tcoh.review.server import serving

pytestmark = pytest.mark.slow


class Tab:
    """One page of a review."""

    def __init__(self, page, client, address):
        self.page, self.client, self.address = page, client, address

    def said(self):
        self.page.wait_for_selector("body:not(.busy)")
        return [
            answer.label or answer.kind
            for answer in self.client.session.state.said
            if answer.kind != "erased"
        ]

    def show(self, view):
        self.page.get_by_role("link", name=view).click()

    def click(self, name):
        self.page.get_by_role("button", name=name).last.click()

    def point(self, share):
        self.page.wait_for_selector(".axis span")
        box = self.page.get_by_role("slider").first.bounding_box()
        return box["x"] + box["width"] * share, box["y"] + 9

    def drag(self, start, end):
        for point, act in ((start, self.page.mouse.down), (end, self.page.mouse.up)):
            self.page.mouse.move(*point)
            act()

    def label_range(self, first, last, name):
        self.drag(self.point((first + 0.5) / 135), self.point((last + 0.5) / 135))
        self.page.get_by_label("A new class").fill(name)
        self.page.keyboard.press("Enter")
        self.page.wait_for_selector("text=Select a range")

    def upload(self, text):
        file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": text.encode()}
        self.page.locator("input[type=file]").set_input_files(file)

    def download(self):
        with self.page.expect_download() as download:
            self.page.get_by_role("link", name="Export CSV").click()
        return download.value.path().read_text("utf-8-sig")


@pytest.fixture
def visit(browser):
    with contextlib.ExitStack() as stack:
        faults = []

        def start(client, view="questions"):
            address, page = (
                stack.enter_context(serving(lambda app: add_routes(app, client.session), 0)),
                browser.new_page(),
            )
            page.on("pageerror", faults.append)
            page.goto(f"{address}#{view}")
            page.wait_for_selector("main .card h2:not(.empty h2), main .stack .card")
            return Tab(page, client, address)

        yield start
        assert not faults


@pytest.fixture
def fitted(review, footage, tmp_path):
    tcoh.fit(footage.labelled, backbone="histograms").save(tmp_path / "model.tcoh")
    return review()


def test_enter_gives_the_guess_after_a_click_on_a_class_or_on_take_back(visit, fitted):
    tab = visit(fitted)
    tab.page.locator(".choice:not(.guess)").first.click()
    for _ in range(2):
        (clicked,), guess = tab.said(), tab.page.locator(".guess .name").inner_text()
        tab.page.keyboard.press("Enter")
        assert tab.said() == [clicked, guess]
        tab.click("Take back")


def test_a_slow_double_click_is_one_answer(visit, fitted):
    tab = visit(fitted)
    tab.page.locator(".choice").first.hover()
    for count in (1, 2):
        tab.page.mouse.down(click_count=count)
        tab.page.mouse.up(click_count=count)
        assert len(tab.said()) == 1


def test_a_name_is_not_saved_on_the_clip_that_another_tab_moved_on_to(visit, fitted, footage, expect):
    tab = visit(fitted)
    tab.page.keyboard.type("nmi")
    fitted.answer(footage, 1)
    expect(tab.page.locator(".notice")).to_be_visible()
    tab.page.keyboard.type("ne\n")
    expect(tab.page.locator("#toast")).to_contain_text("Another tab")
    tab.click("Next clip")
    expect(tab.page.locator(".panel .hint")).to_contain_text("1 answer so far")
    assert "mine" not in tab.said()


def test_typing_on_the_first_screen_names_a_class_and_a_like_name_is_asked_about(visit, review, expect):
    tab = visit(review())
    tab.page.keyboard.type("scissors up\n")
    expect(tab.page.locator(".choice")).to_have_count(1)
    for count, choice in enumerate(("Use", "Keep"), 2):
        tab.said()
        tab.page.keyboard.type("nScissors up\n")
        tab.click(choice)
        expect(tab.page.get_by_label("A new class")).to_have_value("")
        assert len(tab.said()) == count
    assert tab.said() == ["scissors up", "scissors up", "Scissors up"]


def test_an_edited_export_replaces_the_answers_after_a_summary(visit, review, expect):
    client = review()
    for first, label in ((0, "one"), (15, "two"), (30, "three"), (45, "two")):
        client.label(first, first + 9, label)
    tab = visit(client, "timeline")
    *rows, _ = tab.download().replace("0.0,0.91", "0.0,0.5").replace("1.5,2.41", "1.7,2.6").splitlines(True)
    tab.upload("".join(rows))
    expect(tab.page.get_by_role("dialog")).to_contain_text("2 new, 3 removed, 1 unchanged")
    assert len(tab.said()) == 4
    tab.page.get_by_role("dialog").get_by_role("button", name="Import").click()
    expect(tab.page.locator("#toast")).to_have_text("Imported")
    assert tab.download() == "".join(rows)
    assert np.bincount(client.saved().knowledge.archive.labels + 1)[1:].sum() == 5 + 9 + 10


def test_an_export_has_the_answers_on_footage_that_is_not_named(visit, review, footage):
    client = review()
    client.label(0, 9, "one")
    client.label(15, 24, "", "none")
    assert visit(review(footage.labelled), "timeline").download().splitlines() == [
        "source,start,end,label,note",
        f"{footage.video},0.0,0.91,one,",
        f"{footage.video},1.5,2.41,,none of these",
    ]


def test_every_bad_row_is_listed_until_that_is_dismissed(visit, review, footage, expect):
    tab, name = visit(review(), "timeline"), footage.video.name
    rows = [f"{name},0,1,fine", f"{name},soon,2,x", "other.mp4,1,2,x", f"{name},2.02,2.08,x", f"{name},99,,x"]
    tab.upload("\n".join(["source,start,end,label", *rows]))
    expected = ["3: 'soon'", "4: other.mp4", "5: .* no frame", "6: .* no frame"]
    expect(tab.page.locator("dialog li")).to_have_text([re.compile(f"line {number}") for number in expected])
    tab.click("Close")
    expect(tab.page.get_by_role("dialog")).to_have_count(0)
    assert tab.said() == []


def test_a_second_renaming_need_not_wait_for_the_first_to_be_saved(visit, fitted, footage, expect):
    tab = visit(fitted, "classes")
    for old, new in zip(footage.classes, "ab", strict=False):
        tab.page.get_by_role("region", name=old).get_by_role("button", name="Rename").click()
        tab.page.keyboard.type(f"{new}\n")
        expect(tab.page.get_by_role("region", name=new, exact=True)).to_be_visible()
    assert {*fitted.saved().knowledge.classes} == {"a", "b", footage.classes[2]}


def test_deleting_a_class_does_not_bring_back_the_answer_that_it_overruled(visit, fitted, footage, review):
    fitted.label(0, 14, footage.classes[0])
    tab = visit(fitted, "timeline")
    tab.label_range(5, 9, "slip")
    tab.show("Classes")
    tab.page.get_by_role("region", name="slip").get_by_role("button", name="Delete").click()
    tab.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    tab.page.wait_for_selector("text=Deleted")
    fitted.saved()
    for client in fitted, review():
        assert client.get("timeline")["answered"][:15] == [True] * 5 + [False] * 5 + [True] * 5


def test_no_class_beside_identical_answered_frames_outlasts_a_restart(visit, review, footage, tmp_path):
    write_video(
        video := tmp_path / "still.mp4", [np.tri(64, dtype="u1")[..., None].repeat(3, 2) * 200] * 135, 10
    )
    client = review(video, footage.video)
    client.label(0, 9, "one")
    client.label(135, 144, "two")
    client.saved()
    tab = visit(client := review(video, footage.video), "timeline")
    tab.drag(tab.point(10.5 / 135), tab.point(19.5 / 135))
    tab.page.keyboard.press("x")
    assert tab.said() == ["one", "two", "none"]
    assert client.saved().knowledge.classes == ("one", "two")
    assert review(video).get("timeline")["answered"][:21] == [True] * 20 + [False]


def test_a_first_answer_on_the_timeline_changes_only_its_range(visit, fitted):
    before = fitted.get("timeline")["labels"]
    visit(fitted, "timeline").label_range(20, 29, "new")
    assert fitted.get("timeline")["labels"] == before[:20] + [3] * 10 + before[30:]


def test_taking_back_the_only_answer_of_a_second_class_is_no_failure(visit, review, expect):
    client = review()
    client.label(0, 9, "one")
    client.label(15, 24, "two")
    client.saved()
    tab = visit(client)
    tab.page.keyboard.press("u")
    assert (tab.said(), client.saved().knowledge.classes, client.session.failure) == (["one"], ("one",), "")
    expect(tab.page.locator("#status")).to_have_text("Answers saved")


def test_a_clip_that_is_answered_again_is_scored_by_its_first_guess(visit, fitted, expect):
    tab = visit(fitted)
    other = tab.page.locator(".choice:not(.guess) .name").first.inner_text()
    for _ in range(2):
        tab.page.locator(".choice", has_text=other).click()
        assert tab.said() == [other]
        fitted.saved()
        assert fitted.get("progress")["guesses"] == [False]
        tab.page.keyboard.press("u")
        assert tab.said() == []
    tab.page.keyboard.type("nnew\n")
    expect(tab.page.locator(".choice")).to_have_count(4)
    assert fitted.get("progress")["guesses"] == []  # A new class is no miss.


def test_a_phone_shows_the_clip_the_guess_and_whole_names_while_a_name_is_typed(
    visit, review, expect, footage, monkeypatch
):
    monkeypatch.chdir(footage.video.parent)  # A temporary folder's path can have any length.
    client, long = review(footage.video.name), "a delivery van that has stopped at the gate"
    for number, name in enumerate(["one", "two", "three", "four", long]):
        client.label(15 * number, 15 * number + 4, name)
    page = visit(client).page
    page.set_viewport_size({"width": 375, "height": 667})
    page.keyboard.press("n")
    expect(page.get_by_label("A new class")).to_be_focused()
    for part in ".picture", ".guess", ".adding input":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    is_whole = "each => each.scrollWidth <= each.clientWidth && each.scrollHeight <= each.clientHeight + 20"
    assert all(element.evaluate(is_whole) for element in page.locator(".name").all())


def test_the_frame_that_was_clicked_stays_when_the_pointer_leaves(visit, fitted, expect):
    tab = visit(fitted, "timeline")
    tab.page.mouse.click(*tab.point(20.5 / 135))
    tab.page.mouse.move(*tab.point(100.5 / 135))
    expect(tab.page.locator(".caption")).to_contain_text("0:10.0")
    tab.page.get_by_role("button", name="Select segment").hover()
    expect(tab.page.locator(".caption")).to_contain_text("0:02.0")


def test_four_seconds_of_an_hour_can_be_selected_by_zooming(visit, review, tmp_path, expect):
    scene = np.asarray(Image.fromarray(np.random.default_rng(0).integers(256, size=(4, 4, 3), dtype="u1")))
    write_video(video := tmp_path / "hour.mp4", [scene.repeat(8, 0).repeat(8, 1)] * 1800, 0.5)
    tab = visit(review(video), "timeline")
    expect(tab.page.locator(".axis span").nth(1)).to_have_text("10:00")
    tab.page.mouse.click(*tab.point(0.5 + 1 / 3600))
    for _ in range(4):
        tab.click("Zoom in")
    expect(tab.page.locator(".axis")).to_contain_text("30:10")
    tab.drag(tab.point(0.5), tab.point(0.5 + 2 * 81 / 3600))
    expect(tab.page.locator(".panel h2")).to_have_text("Label 30:00.0 – 30:02.0")


def test_regions_are_drawn_named_moved_and_deleted(visit, fitted, expect):
    tab = visit(fitted, "regions")
    box = tab.page.locator(".picture").bounding_box()

    def at(x, y):
        return box["x"] + box["width"] * x / 96, box["y"] + box["height"] * y / 96

    for name, corner in (("gate", 10), ("slip", 60)):
        tab.drag(at(corner, corner), at(corner + 30, corner + 20))
        tab.page.keyboard.type(name)
    tab.drag(at(20, 20), at(25, 28))
    tab.drag(at(45, 38), at(55, 48))
    tab.click("Delete")
    with tab.page.expect_navigation():
        tab.click("Save regions")
    assert list(map(str, fitted.saved().framing.regions)) == ["gate:15,18,40,30"]
    expect(tab.page.get_by_label("The region's name")).to_have_value("gate")


def test_a_tuning_that_hurt_is_called_so_and_can_be_undone(visit, review, footage, tmp_path, expect):
    one, two, _ = footage.classes
    swapped = {one: footage.labelled / two, two: footage.labelled / one}
    tcoh.fit(footage.labelled, backbone="histograms").tune(labelled=swapped).save(tmp_path / "model.tcoh")
    tab = visit(client := review(), "progress")
    expect(tab.page.locator("main")).to_contain_text("Too few answers to tell")
    for first in range(0, 10, 2):
        client.label(first, first + 1, one)
    expect(tab.page.locator("main")).to_contain_text("It hurt")
    tab.click("Undo the tuning")
    with tab.page.expect_navigation():
        tab.click("Undo")
    client.saved()
    expect(tab.page.locator("main")).to_contain_text("It has been undone")
    model = tcoh.load(tmp_path / "model.tcoh")
    assert (model.evaluate(footage.labelled)["accuracy"], len(model.state.answers)) == (1, 5)


def test_a_page_that_is_slow_to_load_again_is_asked_for_once(visit, review, footage, tmp_path, expect):
    tcoh.fit(footage.labelled, backbone="histograms").tune(footage.video).save(tmp_path / "model.tcoh")
    tab, held = visit(review(), "progress"), []
    tab.click("Undo the tuning")
    tab.page.route(lambda url: url.endswith("/"), lambda route: held.append(route))
    with tab.page.expect_request(lambda request: request.is_navigation_request()):
        tab.page.get_by_role("button", name="Undo", exact=True).click(no_wait_after=True)
    tab.page.wait_for_timeout(2000)  # The old page goes on polling, and finds that it is out of date.
    assert len(held) == 1
    held[0].continue_()
    tab.client.saved()
    expect(tab.page.locator("main")).to_contain_text("It has been undone")


def test_an_answer_whose_reply_is_lost_is_saved_once_and_shown_as_saved(visit, fitted, expect):
    def lose(route):
        route.fetch()
        route.abort()

    tab = visit(fitted)
    tab.page.route("**/api/answer*", lose, times=1)
    tab.page.keyboard.press("1")
    expect(tab.page.locator("#toast")).to_contain_text("Saved as")
    assert len(tab.said()) == 1
