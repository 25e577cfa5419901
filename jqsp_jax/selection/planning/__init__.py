"""Probe plans: which pairs are most worth measuring next.

Read the modules in this order:

1. `scope`: which pairs a plan is about, and which of them may be probed.
2. `candidates`: what the model believes of each pair.
3. `profiles`: which users, and which services, behave alike.
4. `shortlist`: the pairs that are worth scoring, if there are too many to score them all.
5. `doubts`: how much doubt is left after the probes that are already in the plan.
6. `goals`: what one more probe is worth, for better choices or for a lower error.
7. `batch`: picks the probes, one after the other.
8. `reasons`: says why each probe was picked.
9. `main`: `plan`, which runs these steps.
"""
