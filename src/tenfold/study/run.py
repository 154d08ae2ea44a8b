"""The main job, stage by stage."""

from tenfold.study.assess.final_fits import final_fits
from tenfold.study.assess.headline import assess_winner
from tenfold.study.assess.review import relay_model_findings, review
from tenfold.study.compare.deriving import derive_columns
from tenfold.study.compare.fitting import Progress
from tenfold.study.compare.offers import offer_time
from tenfold.study.compare.stages import compare, line_up, select_winner
from tenfold.study.prepare.rows import Prepared
from tenfold.study.prepare.screen import screen
from tenfold.study.prepare.splits import plan_splits
from tenfold.study.results import Results


def run_study(prepared: Prepared, progress: Progress) -> Results:
    """Each stage hands one object to the next. Findings go to the caller's collector."""
    plan = plan_splits(prepared)
    screen(plan)
    lineup = line_up(derive_columns(plan))

    comparison = compare(lineup, progress)
    comparison = offer_time(comparison)
    selection = select_winner(comparison)
    relay_model_findings(selection)

    final = final_fits(selection)
    results = assess_winner(final)
    review(results, selection.predictions)
    progress(selection.fitter.total, selection.fitter.total)
    return results
