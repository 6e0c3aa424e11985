"""A link, from start to finish."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from bfdpy.arch import named_arch
from bfdpy.errors import LinkError
from bfdpy.link import aliases, diagnostics, files, liveness, resolve
from bfdpy.link.errata import avoid_erratum_843419
from bfdpy.link.gather import gather
from bfdpy.link.job import Job
from bfdpy.link.layout import Layout
from bfdpy.link.merge import merge_constants
from bfdpy.link.options import Input, Options
from bfdpy.link.outputs import ImageOutput, Output, output_for
from bfdpy.link.relax import trim_alignment
from bfdpy.link.selection import select
from bfdpy.link.thunks import add_thunks
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import NO_ID

_MOST_ROUNDS = 30


def run(inputs: list[Input], options: Options) -> Binary:
    return read(inputs, options)()


def read(inputs: list[Input], options: Options) -> Callable[[], Binary]:
    """Gives the rest of the link, which holds on to all its state."""
    scripted: Callable[[Layout], Layout] | None = None
    if options.scripts or options.definitions:
        from bfdpy.link.script import prepare

        inputs, options, scripted = prepare(inputs, options)
    inputs, options = files.set_aside_def_files(inputs, options)
    opened = files.open_inputs(inputs, options)
    first = files.first_binary(opened)
    is_usual = options.arch is None or named_arch(options.arch).name == first.arch.name
    job = Job(options, first.arch if is_usual else named_arch(str(options.arch)))
    job.names_images = any(isinstance(each, Binary) and each.kind != "object" for each, _ in opened)
    output = output_for(job, first)
    _load(job, output, opened)
    if not isinstance(output, ImageOutput):
        from bfdpy.link.relocatable import combine

        aliases.refuse_lost(job, output.alternates)
        return partial(combine, job, output)
    layout = output.default_layout()
    return partial(_link_image, job, output, scripted(layout) if scripted else layout)


def _load(job: Job, output: Output, opened: list[files.Opened]) -> None:
    wanted = [*job.options.undefined, *job.options.required, *output.wanted()]
    supplied = resolve.supplied_symbols(job.options.symbols, output)
    chosen = select(job, output, opened, wanted, supplied)  # Which objects take part.
    job.check()
    if job.options.format is None and len({each.object.binary.format for each in chosen}) > 1:
        output.refuse_mixture()
    gather(job, output, chosen)  # Every input section, symbol and relocation has its id.
    output.admit()  # The formats' own marks are merged, or turned into neutral ones.
    liveness.drop_unwanted(job)
    resolve.choose_groups(job)  # Which copy of each COMDAT stays.
    resolve.resolve(job, wanted)  # Which symbol each name means.
    resolve.bind_outside(job, supplied)


def _link_image(job: Job, output: ImageOutput, layout: Layout) -> Binary:
    sections = job.sections
    resolve.allocate_commons(job)
    layout.define(job)
    aliases.follow(job, output.alternates)
    output.define()  # Whatever is undefined now stays so.
    layout.assign(job, sections.live.nonzero()[0])  # Where each input section goes.
    output.split()  # The smallest units that can be left out.
    if job.options.gc:
        names = (*job.options.undefined, *job.options.required, *output.wanted())
        liveness.collect_garbage(job, [*(job.globals[name] for name in names), *output.roots()])
    liveness.sweep(job)  # Which input sections stay.
    diagnostics.report_mismatched_tls(job)
    output.relax()  # Which relocations still need a slot or a helper function.
    diagnostics.report_undefined(job, bool(job.options.allow_undefined))
    job.check()
    trim_alignment(job)
    merge_constants(job)  # The input sections' sizes.
    output.synthesize()  # Slots, stubs and the format's own tables.
    layout.assign(job, (sections.live & (sections.slot == NO_ID)).nonzero()[0])
    liveness.sweep(job)
    _place(job, output, layout)  # Every address.
    binary = output.write()
    if job.options.map_file is not None:
        from bfdpy.link.map_file import write_map

        write_map(job, os.fsdecode(job.options.map_file))
    return binary


def _place(job: Job, output: ImageOutput, layout: Layout) -> None:
    for _ in range(_MOST_ROUNDS):
        layout.place(job)
        job.sections.output = np.full(job.sections.count, NO_ID)
        for index, section in enumerate(job.outputs):
            job.sections.output[section.members] = index
        if not (output.settle() or add_thunks(job) or avoid_erratum_843419(job)):
            layout.check(job)
            return
    raise LinkError(f"the addresses have not settled after {_MOST_ROUNDS} rounds")
