"""`pgviz check`, and the pass or fail line that every --check prints."""

import click

lazy from pgviz.lessons import reference


def check_published_values() -> int:
    """Print each published value beside the recomputed value, and return the exit status."""
    total_count = mismatch_count = 0
    for title, iter_comparisons in reference.SECTIONS.items():
        click.secho(f"\n{title:46}{'published':>11}{'computed':>11}{'tolerance':>11}", bold=True)
        for comparison in iter_comparisons():
            status_label = (
                click.style("ok", "green")
                if comparison.is_within_tolerance
                else click.style("MISS", "red")
            )
            decimals = 6 if comparison.tolerance < 1e-5 else 4
            tolerance = f"± {comparison.tolerance:.2g}"
            published = f"{comparison.published:11.{decimals + 1}g}"
            columns = f"{published}{comparison.computed:11.{decimals}f}{tolerance:>11}"
            click.echo(f"  {comparison.name:44}{columns}  {status_label}")
            total_count += 1
            mismatch_count += not comparison.is_within_tolerance
        if mismatch_count:  # an incorrect method would take minutes to fail the other sections
            break
    click.echo(f"\n{total_count - mismatch_count} of {total_count} values agree.")
    return int(mismatch_count > 0)


def print_check_result(has_passed: bool, description: str) -> None:
    label = click.style("true ", "green") if has_passed else click.style("FALSE", "red")
    click.echo(f"     {label}  {description}")
