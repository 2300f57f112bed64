"""Every table. Bodies are packed JSON in bytes, and times are seconds since 1970.

History (`votes`, `decisions`, `gold_edits`, `journal`) is only ever appended to. `answers`, `steps` and `tasks` are
derived from it in the same transaction, so that nothing on screen needs a scan.
"""

from evaldocket.store.engine.tables import of_outputs, of_reviews, of_runs, of_trials
from evaldocket.store.engine.tables.declaring import INDEXED_TOGETHER as INDEXED_TOGETHER
from evaldocket.store.engine.tables.declaring import declare_for_postgres as declare_for_postgres
from evaldocket.store.engine.tables.declaring import metadata as metadata
from evaldocket.store.engine.tables.declaring import table_of

settings = table_of(of_runs.Setting)
journal = table_of(of_runs.Entry)
rubrics = table_of(of_runs.RubricVersion)
properties = table_of(of_runs.PropertyVersion)
criteria = table_of(of_runs.CriterionVersion)
runs = table_of(of_runs.Run)
run_criteria = table_of(of_runs.RunCriterion)
imports = table_of(of_runs.Import)
calls = table_of(of_runs.Call)
retired = table_of(of_runs.Retired)
grader_examples = table_of(of_runs.GraderExample)
panels = table_of(of_runs.Panel)
run_facts = table_of(of_runs.RunFact)
files_read = table_of(of_runs.FileRead)
redactions = table_of(of_runs.Redaction)
refused_files = table_of(of_runs.RefusedFile)

cases = table_of(of_outputs.Case)
family_names = table_of(of_outputs.FamilyName)
splits = table_of(of_outputs.Split)
outputs = table_of(of_outputs.Output)
bodies = table_of(of_outputs.Body)
slices = table_of(of_outputs.Slice)
findings = table_of(of_outputs.Finding)
grades = table_of(of_outputs.Grade)
field_sets = table_of(of_outputs.FieldSet)
field_counts = table_of(of_outputs.FieldCount)
gold_edits = table_of(of_outputs.GoldEdit)
blocks = table_of(of_outputs.Block)
cached_tokens = table_of(of_outputs.CachedTokens)
pending_purges = table_of(of_outputs.PendingPurge)
tombstones = table_of(of_outputs.Tombstone)

strata = table_of(of_reviews.Stratum)
tasks = table_of(of_reviews.Task)
votes = table_of(of_reviews.Vote)
answers = table_of(of_reviews.Answer)
steps = table_of(of_reviews.Step)
leases = table_of(of_reviews.Lease)
packets = table_of(of_reviews.Packet)
holds = table_of(of_reviews.Hold)
aside = table_of(of_reviews.Aside)
step_marks = table_of(of_reviews.StepMark)
tags = table_of(of_reviews.Tag)
tag_changes = table_of(of_reviews.TagChange)
tag_events = table_of(of_reviews.TagEvent)
notes = table_of(of_reviews.Note)
readings = table_of(of_reviews.Reading)
picked = table_of(of_reviews.Picked)

trials = table_of(of_trials.Trial)
shrinks = table_of(of_trials.Shrink)
shrink_steps = table_of(of_trials.ShrinkStep)
step_trials = table_of(of_trials.StepTrial)
imported_steps = table_of(of_trials.ImportedStep)
decisions = table_of(of_trials.Decision)
covered = table_of(of_trials.Covered)
