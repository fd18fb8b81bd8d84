"""How often the 95% interval covers the true total of each grade, and its width beside plain random sampling's."""

import numpy as np
from replay import TUNED_ON, Disaster, disasters, left_out_model, replay_arguments

from overlens.labels.names import GRADES
from overlens.models.head import HeadFile
from overlens.review.intervals import stratified_shares
from overlens.review.sample import draw_sample
from overlens.review.totals import tally


def simulate(disaster: Disaster, length: int, samples: int) -> str:
    rng, count = np.random.default_rng(0), len(disaster.truth)
    sample = draw_sample(disaster.chosen, disaster.probabilities[np.arange(count), disaster.chosen], rng)
    # The sample's length fixes how many come from each stratum, so a new sample is a draw from each.
    sizes, taken = np.bincount(sample.strata), np.bincount(sample.strata[:length])
    held = tally(sample.strata, disaster.truth[sample.rows], (len(sizes), len(GRADES)))
    truth, figures = held.sum(axis=0), []
    for strata in (zip(held, taken, strict=True), [(truth, length)]):
        counts = np.stack([rng.multivariate_hypergeometric(*each, size=samples) for each in strata], axis=1)
        own = sizes if counts.shape[1] > 1 else np.array([count])
        _, low, high = np.swapaxes([stratified_shares(own, each) for each in counts], 0, 1) * count
        figures.append((((low.round() <= truth) & (truth <= high.round())).mean(axis=0), (high - low).mean(axis=0)))
    (covered, width), (plain_covered, plain_width) = figures
    grades = zip(covered, plain_covered, width / plain_width, strict=True)
    each = "; ".join(f"{ours:.1%} ({plain:.1%}) x{ratio:.2f}" for ours, plain, ratio in grades)
    return f"{each}; all widths together x{width.sum() / plain_width.sum():.2f}"


def main() -> None:
    parser = replay_arguments(__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--length", type=int, action="append", help="reviews in a sample; by default 200")
    options = parser.parse_args()
    model = HeadFile(left_out_model(options))
    print("For each grade: coverage (plain random sampling's), and width as a multiple of plain random sampling's.")
    for name, disaster in disasters(options).items():
        print(f"{name}{' (tuned on)' * (name in TUNED_ON)}, true totals {np.bincount(disaster.truth).tolist()}")
        refitted, _ = disaster.refitted(model, np.random.default_rng(0).choice(disaster.rows, 50, replace=False))
        for length in options.length or [200]:
            print(f"  {length} reviews: {simulate(disaster, length, options.samples)}")
            print(f"  {length} reviews, after a refit: {simulate(refitted, length, options.samples)}")


if __name__ == "__main__":
    main()
