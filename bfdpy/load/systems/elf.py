"""What glibc's and musl's loaders have in common: one flat scope, searched breadth first."""

from abc import abstractmethod
from collections.abc import Sequence

from bfdpy.load.graph import Dependency
from bfdpy.load.options import Options
from bfdpy.load.systems.base import Found, Place, System, Use
from bfdpy.model.kinds import FileKind, Format
from bfdpy.model.loading import Offer, OfferKind, Reference


class ElfSystem(System):
    format = Format.ELF
    has_static_tls = True

    def __init__(self, main: Dependency, options: Options) -> None:
        super().__init__(main, options)
        if path := main.image.interpreter or self.usual_interpreter():
            self.interpreter = self.search(path, main, [Place(path, "interpreter")])

    def usual_interpreter(self) -> str | None:
        """For a library, which names none."""
        return None

    @abstractmethod
    def choose(self, offers: list[Offer], reference: Reference, use: Use) -> Offer | None:
        """Which of one module's definitions of the name will do."""

    def origin(self, image: Dependency) -> str | None:
        """A program's is that of /proc/self/exe, and a library's that of the path as found."""
        is_program = image is self.main and image.image.kind == FileKind.EXECUTABLE
        return self.folder_of(image, follows_links=is_program)

    def lookup(
        self, reference: Reference, use: Use, user: Dependency, scope: Sequence[Dependency]
    ) -> Found | None:
        if reference.own and use is not Use.COPY:
            return Found(user, reference.own)
        key = reference.key
        for library in scope:
            loading = library.loading
            if key not in loading.offered or (use is Use.COPY and library is user):
                continue
            offers = loading.offers(key)
            if use is not Use.ADDRESS:
                offers = [offer for offer in offers if offer.kind != OfferKind.STUB]
            if offer := self.choose(offers, reference, use):
                return Found(library, offer)
        return None
