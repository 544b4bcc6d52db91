"""Tests for `pgviz.app.tour`."""

from dataclasses import replace

import pytest

from pgviz.app.tour import Tour
from pgviz.lessons.lesson import group_chapters, read_lesson
from pgviz.lessons.markup import split_inline_maths
from pgviz.records import Clipping
from pgviz.runs import loading
from pgviz.utils.files import get_asset_path
from tests.support.legibility import WINDOW_SIZES, assert_text_is_legible
from tests.support.lessons import write_lesson as write_lesson


def start_tour(pilot, path):
    pilot.app.start_tour(Tour(path, read_lesson))
    return pilot.run_frames(2)


def open_card(pilot, title):
    tour = pilot.press("t").app.tour
    tour.show_card(pilot.app, [card.spec.title for card in tour.cards].index(title))
    return pilot.run_frames(2)


def read_with_short_training(path):
    """Return the cards in `path`, each starting after at most 2 updates."""
    return tuple(
        replace(card, spec=card.spec.model_copy(update={"after": min(card.spec.after, 2)}))
        for card in read_lesson(path)
    )


def test_page_down_shows_every_card_legibly_and_exit_restores_the_user_run(launch):
    pilot = launch(paused=True, seed=3).press("u")
    user_run, tour = pilot.run, Tour(get_asset_path("tour.toml"), read_with_short_training)
    cards = tour.cards
    pilot.app.start_tour(tour)
    for card in cards:
        for text in filter(None, (card.spec.ask, card.spec.text)):
            pilot.run_frames(2, 0.5)
            for size in WINDOW_SIZES:
                pilot.window.resize(size)
                screen_text = pilot.get_text()
                for part in split_inline_maths(text):
                    assert not isinstance(part, str) or " ".join(part.split()) in screen_text
                assert pilot.window.surface.size == size
                assert_text_is_legible(pilot)
            assert not pilot.app.failure
            pilot.press("escape", "pagedown")
    assert pilot.app.tour.index == len(cards) - 1
    assert (pilot.press("t").run, pilot.app.speed_control.is_paused, user_run.update_count) == (
        user_run,
        True,
        1,
    )


def test_card_menu_opens_any_card_with_working_knobs(launch):
    pilot = launch().press("t", "j", *["down"] * 7, "return", "up")
    assert (pilot.app.tour.index, pilot.run.settings.lr) == (7, 0.005)
    assert pilot.press("pageup").app.tour.index == 6


def test_card_menu_lists_every_card_under_its_chapter(launch):
    pilot = launch().press("t", "j")
    tour, text = pilot.app.tour, pilot.get_text()
    for chapter in tour.chapters:
        titles = (f"{index + 1} {tour.cards[index].label}" for index in chapter.card_indices)
        assert f"{chapter.name} {' '.join(titles)}" in text
    assert_text_is_legible(pilot)


def test_card_menu_paginates_a_long_lesson(launch, write_lesson):
    path = write_lesson("".join(f"[[card]]\ntext = 'No. {n}.'\n" for n in range(1, 201)))
    pilot = start_tour(launch(), path).press("j", "up")
    assert "200 No. 200." in pilot.get_text()
    assert pilot.press("return").app.tour.index == 199
    assert_text_is_legible(pilot)


def test_zoom_starts_with_the_focused_panel(launch, write_lesson):
    pilot = start_tour(
        launch(), write_lesson('[[card]]\ntext = "Look."\nfocus = ["curve", "returns"]')
    )
    assert "Learning curve" in pilot.press("z").get_text()
    assert "Learning curve" not in pilot.press("z").get_text()
    assert "Look." in pilot.press("z").get_text()


def test_core_chapter_has_ten_cards_and_ends_with_chapter_links(launch):
    pilot = open_card(launch(), "That is the whole idea")
    tour = pilot.app.tour
    core, *other_chapters = tour.chapters
    text = pilot.get_text()
    assert f"{core.name} 10 / 10" in text
    assert all(chapter.name in text for chapter in other_chapters)
    assert (
        f"{other_chapters[1].name} 1 / {len(other_chapters[1].card_indices)}"
        in pilot.press("2").get_text()
    )
    tour.show_card(pilot.app, 9)
    last_chapter_binding = next(
        binding for binding in pilot.app.bindings if binding.help == other_chapters[-1].name
    )
    assert (
        pilot.click(pilot.run_frames(1).find_hotspot(last_chapter_binding).centre).app.tour.chapter
        == other_chapters[-1]
    )


def test_chapter_extends_until_a_card_names_another(write_lesson):
    names = ["", "One", "", " one ", "Two"]
    path = write_lesson("".join(f"[[card]]\ntext = 'a'\nchapter = '{name}'\n" for name in names))
    assert group_chapters(read_lesson(path)) == (
        ("", range(1)),
        ("One", range(1, 4)),
        ("Two", range(4, 5)),
    )


def test_focused_panel_fills_the_window_and_is_magnified(launch, write_lesson):
    path = write_lesson('[[card]]\ntext = "Look."\nfocus = "curve"\n[[card]]\ntext = "All."')
    pilot = start_tour(launch(), path)
    (panel,), canvas = pilot.window.panels, pilot.loop.draw()
    assert canvas.scale == 1.5
    assert panel.width * panel.height > 0.8 * canvas.box.width * canvas.box.height
    assert len(pilot.press("pagedown").window.panels) > 2
    assert pilot.loop.draw().scale == 1


@pytest.mark.parametrize("key", ["m", "v", "x"])
def test_screen_opened_over_a_card_is_not_magnified(launch, key):
    pilot = launch().press("t", key).advance_time(0.3)
    assert (pilot.loop.draw().scale, pilot.app.focused_panels) == (1, ())
    assert_text_is_legible(pilot)
    assert pilot.press("t", "t").app.focused_panels == ("stage",)


@pytest.mark.parametrize("key", ["k", "up", "a", "d", "]", "+"])
def test_knobs_are_hidden_until_used_and_again_on_the_next_card(launch, write_lesson, key):
    pilot = start_tour(launch(), write_lesson('[[card]]\ntext = "Look."\nfocus = "curve"\n' * 2))
    assert "learning rate" not in pilot.press("space", "space").get_text()
    assert "learning rate" in pilot.press(key).get_text()
    assert_text_is_legible(pilot)
    assert "learning rate" not in pilot.press("pagedown").get_text()


@pytest.mark.usefixtures("in_tmp_directory")
def test_plain_card_does_not_train_and_is_not_saved_as_a_run(launch, write_lesson, tmp_path):
    pilot = launch(paused=True, env="bandit", seed=7).press("u", "u")
    user_run = pilot.run
    start_tour(
        pilot, write_lesson("[[card]]\nscreen = 'plain'\nask = 'Why?'\ntext = 'So.'\nmaths = ['x']")
    )
    assert "Why?" in pilot.get_text()
    assert "So." in pilot.press("pagedown", "up", "u", "r", "]", "tab").advance_time(1).get_text()
    pilot.press("ctrl+s").loop.flush_pending_input()
    (saved,) = loading.load_run_trees(next(tmp_path.glob("*.pgviz")))
    assert (saved.run.update_count, saved.run.changes, saved.inactive_branches) == (2, (), [])
    assert (pilot.press("t").run, user_run.update_count, pilot.app.speed_control.is_paused) == (
        user_run,
        2,
        True,
    )


def test_critic_card_weights_equal_td_errors(launch):
    episode = open_card(launch(), "A critic").playhead.episode
    assert episode.weights == pytest.approx(episode.td_errors, abs=1e-4)
    assert episode.weights.min() < 0 < episode.weights.max()


def test_ppo_card_has_clipped_steps(launch):
    episode = open_card(launch(), "PPO's clip").playhead.episode
    assert Clipping.is_clipped(episode.ratios[-1], episode.weights, 0.2).sum() >= 10


@pytest.mark.parametrize("size", [(1024, 576), (1280, 720)])
@pytest.mark.parametrize(
    "extra_fields", ["focus = 'stage'", "screen = 'plain'\nmaths = ['x', 'y', 'z']"]
)
def test_max_length_title_and_text_are_not_truncated(launch, write_lesson, size, extra_fields):
    title, text = ("A long title, " * 6)[:79] + "!", ("Some plain words. " * 23)[:399] + "!"
    path = write_lesson(f"[[card]]\ntitle = '{title}'\ntext = '{text}'\n{extra_fields}")
    pilot = start_tour(launch(size=size), path)
    assert title in pilot.get_text()
    assert text in pilot.get_text()
    assert_text_is_legible(pilot)


def test_report_includes_the_card_number(report):
    flags = "--headless", "--seconds", 0.2, "--card", 8, "--keys", "0.1:pagedown"
    assert report("tour", *flags)["card"] == 9


def test_lesson_reloads_on_save_and_keeps_its_cards_on_error(launch, write_lesson):
    pilot = launch()
    pilot.app.start_tour(Tour(write_lesson('[[card]]\ntext = "One."'), read_lesson))
    write_lesson('[[card]]\ntext = "Two, $1 {y} <b>."')
    assert "Two, $1 {y} <b>." in pilot.run_frames(1).get_text()
    write_lesson('[[card]]\ntxet = "Three."')
    assert "Did you mean 'text'" in pilot.run_frames(1).get_text()
    assert "Two" in pilot.get_text()


@pytest.mark.parametrize(
    "text", ["W" * 400, "word " * 80, "a\\nb\\nc\\nd\\ne", "日本語\\u0000\\t😀"]
)
def test_card_text_never_overflows(launch, write_lesson, text):
    pilot = launch()
    pilot.app.start_tour(
        Tour(write_lesson(f'[[card]]\ntitle = "{text[:60]}"\ntext = "{text}"'), read_lesson)
    )
    assert_text_is_legible(pilot.run_frames(1))


def test_arrow_keys_change_cards_and_b_blanks_only_in_the_tour(launch):
    pilot = launch().press("t", "right", "right", "left")
    assert pilot.app.tour.index == 1
    assert pilot.press("b").app.appearance.is_blank
    assert (pilot.press("right").app.appearance.is_blank, pilot.app.tour.index) == (False, 1)
    assert pilot.press("k", "down").run.settings.gamma == 0.995
    assert pilot.press("shift+k").app.selected_knob == "lr"
    assert pilot.press("t", "right", "b").app.selected_knob == "gamma"
    assert not pilot.app.appearance.is_blank


def test_arrow_keys_control_the_game_in_the_tour(launch):
    pilot = launch().press("t", *["right"] * 5, "y", "right", "left", "k")
    assert (pilot.app.tour.index, pilot.app.screen.attempt.step_count) == (5, 2)
