"""A small dyld in Unicorn. All that it knows of an image it learns from llvm-objdump."""

import re

import unicorn
from unicorn import arm64_const as arm
from unicorn import x86_const as x86

from tests.toolchain import run

STACK, HOOKS, THREAD, SPACING = 0x7000_0000, 0x7100_0000, 0x7200_0000, 0x1000_0000
STOP, BINDER, TLV = HOOKS, HOOKS + 16, HOOKS + 32
SYSTEM = {"dyld_stub_binder": BINDER, "__tlv_bootstrap": TLV}


def dump(path, *flags):
    return run("llvm-objdump", "--macho", *flags, path)


def tables(path):
    """The rows of each table of fixups and of the export trie, as lists of words."""
    text = dump(path, "--rebase", "--bind", "--lazy-bind", "--weak-bind", "--exports-trie")
    parts = re.split(r"^(.+) (?:table|trie):$", text, flags=re.M)[1:]
    return {
        title.lower(): [row.split() for row in body.splitlines() if row and row[:7] != "segment"]
        for title, body in zip(parts[::2], parts[1::2], strict=True)
    }


class Image:
    def __init__(self, path, start):
        self.data, self.tables, text = path.read_bytes(), tables(path), dump(path, "-p")
        fields = (
            r"vmaddr (\w+)\s+vmsize (\w+)\s+fileoff (\d+)\s+filesize (\d+)\s+\S+ \S+\s+\S+ (\S+)"
        )
        self.segments = [
            (*(int(n, 0) for n in row[:4]), row[4]) for row in re.findall(fields, text)
        ]
        self.base = next(address for address, *_, rights in self.segments if rights != "---")
        self.start, self.slide = start, start - self.base
        self.sections = {
            name: (int(address, 16) + self.slide, int(size, 16))
            for name, address, size in re.findall(
                r"sectname (\S+)\n.*\s+addr (\w+)\s+size (\w+)", text
            )
        }
        self.numbers = {k: int(v) for k, v in re.findall(r"(entryoff|lazy_bind_off) (\d+)", text)}
        self.is_arm = "ARM64" in text
        self.exports = {
            row[1]: (int(row[0], 16) + self.slide, "[weak_def]" in row)
            for row in self.tables["exports"]
            if row[0].startswith("0x")
        }


class Process:
    def __init__(self, *paths):
        self.images = [Image(path, SPACING * (n + 1)) for n, path in enumerate(paths)]
        self.is_arm, self.bound_lazily, self.templates = self.images[0].is_arm, [], set()
        cpu = (
            (unicorn.UC_ARCH_ARM64, 0) if self.is_arm else (unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
        )
        self.uc = unicorn.Uc(*cpu)
        for start in (STACK - 0x8000, HOOKS, THREAD):
            self.uc.mem_map(start, 0x10000)
        self.uc.mem_write(TLV, bytes.fromhex("c0035fd6" if self.is_arm else "c3"))
        self.uc.hook_add(unicorn.UC_HOOK_CODE, self.bind_lazily, begin=BINDER, end=BINDER)
        self.uc.hook_add(unicorn.UC_HOOK_CODE, self.find_variable, begin=TLV, end=TLV)
        for image in self.images:
            self.load(image)
        for image in reversed(self.images):
            start, size = image.sections.get("__mod_init_func", (0, 0))
            for at in range(start, start + size, 8):
                self.call(self.word(at))

    def word(self, address):
        return int.from_bytes(self.uc.mem_read(address, 8), "little")

    def put(self, address, value):
        self.uc.mem_write(address, value.to_bytes(8, "little"))

    def image_at(self, address):
        return self.images[address // SPACING - 1]

    def find(self, name, user=None):
        found = (i.exports[name][0] for i in self.images if name in i.exports and i is not user)
        return SYSTEM.get(name) or next(found, 0)

    def load(self, image):
        for address, size, offset, stored, rights in image.segments:
            if rights != "---":
                bits = sum(bit for bit, mark in zip((1, 2, 4), rights, strict=True) if mark != "-")
                self.uc.mem_map(address + image.slide, size, bits)
                self.uc.mem_write(address + image.slide, image.data[offset : offset + stored])
        for _, _, address, _ in image.tables["rebase"]:
            at = int(address, 16) + image.slide
            self.put(at, self.word(at) + image.slide)
        for _, _, address, _, addend, _, name, *weak in image.tables["bind"]:
            assert weak or self.find(name, image), name
            self.put(int(address, 16) + image.slide, self.find(name, image) + int(addend))
        for row in image.tables["weak bind"]:
            if row[0] != "strong":
                copies = [each.exports[row[5]] for each in self.images if row[5] in each.exports]
                winner = min(copies, key=lambda copy: copy[1])[0]
                self.put(int(row[2], 16) + image.slide, winner + int(row[4]))

    def bind_lazily(self, uc, *_):
        """The helper has pushed a word of its image, and the position of the bind's opcodes."""
        sp, pc = (arm.UC_ARM64_REG_SP, arm.UC_ARM64_REG_PC)
        if not self.is_arm:
            sp, pc = x86.UC_X86_REG_RSP, x86.UC_X86_REG_RIP
        pushed = [self.word(uc.reg_read(sp) + at) for at in (0, 8)]
        position, private = pushed if self.is_arm else reversed(pushed)
        image = self.image_at(private)
        record = image.data[image.numbers["lazy_bind_off"] + position :]
        name = re.match(rb"[\x70-\x7f][\x80-\xff]*..[@A]([^\0]+)", record, re.S)[1].decode()
        (address,) = [row[2] for row in image.tables["lazy bind"] if row[4] == name]
        self.put(int(address, 16) + image.slide, self.find(name, image))
        self.bound_lazily.append(name)
        uc.reg_write(sp, uc.reg_read(sp) + 16)
        uc.reg_write(pc, self.find(name, image))

    def find_variable(self, uc, *_):
        descriptor = uc.reg_read(arm.UC_ARM64_REG_X0 if self.is_arm else x86.UC_X86_REG_RDI)
        image = self.image_at(descriptor)
        block = THREAD + 0x1000 * self.images.index(image)
        if block not in self.templates and "__thread_data" in image.sections:
            self.templates.add(block)
            uc.mem_write(block, bytes(uc.mem_read(*image.sections["__thread_data"])))
        result = arm.UC_ARM64_REG_X0 if self.is_arm else x86.UC_X86_REG_RAX
        uc.reg_write(result, block + self.word(descriptor + 16))

    def call(self, address):
        if self.is_arm:
            self.uc.reg_write(arm.UC_ARM64_REG_CPACR_EL1, 3 << 20)
            self.uc.reg_write(arm.UC_ARM64_REG_SP, STACK)
            self.uc.reg_write(arm.UC_ARM64_REG_LR, STOP)
        else:
            self.put(STACK - 8, STOP)
            self.uc.reg_write(x86.UC_X86_REG_RSP, STACK - 8)
        self.uc.emu_start(address, STOP, count=100_000)
        return self.uc.reg_read(arm.UC_ARM64_REG_W0 if self.is_arm else x86.UC_X86_REG_EAX)

    def main(self):
        return self.call(self.images[0].start + self.images[0].numbers["entryoff"])
