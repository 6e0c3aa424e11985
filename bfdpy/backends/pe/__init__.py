from bfdpy.model.registry import Backend

BACKENDS: tuple[Backend, ...] = ()
