"""Compiles AMDGPU code objects with clang, and reads them without the product's help."""

import struct

from support import TOP, run

SOURCES = TOP / "tests" / "fixtures" / "kernels"
NOBITS, SYMTAB, NOTE = 8, 2, 7


def compile_kernel(source, output, arch="gfx942", *flags):
    """`source` is OpenCL C. Returns clang's remarks."""
    return run("clang-19", "-x", "cl", "-cl-std=CL2.0", "-target", "amdgcn-amd-amdhsa", "-nogpulib",
               "-O2", f"-mcpu={arch}", f"-I{SOURCES}", *flags, "-o", output, "-",
               input=source).stderr


def sample_source(name):
    return (SOURCES / f"{name}.cl").read_text()


class CodeObject:
    def __init__(self, data):
        self.flags = struct.unpack_from("<I", data, 48)[0]
        table, count, names = struct.unpack_from("<Q12xHH", data, 40)
        headers = [struct.unpack_from("<IIQQQQI", data, table + 64 * i) for i in range(count)]
        contents = [b"" if h[1] == NOBITS else data[h[4]:h[4] + h[5]] for h in headers]

        def text(index, at):
            return contents[index][at:contents[index].index(0, at)].decode()

        self.sections = {text(names, h[0]): content for h, content in zip(headers, contents)}
        self.addresses = {text(names, h[0]): h[3] for h in headers}
        self.notes = b"".join(c for h, c in zip(headers, contents) if h[1] == NOTE)
        self.symbols = {
            text(h[6], name): (text(names, headers[section][0]), value - headers[section][3], size)
            for h, content in zip(headers, contents) if h[1] == SYMTAB
            for name, section, value, size in struct.iter_unpack("<I2xHQQ", content)
            if name and 0 < section < count}

    def descriptors(self):
        """Each with its code's offset in .text, in place of the distance to it."""
        found = {}
        for name, (section, at, _) in self.symbols.items():
            if name.endswith(".kd"):
                head, distance, tail = struct.unpack_from("<16sq40s", self.sections[section], at)
                entry = self.addresses[section] + at + distance - self.addresses[".text"]
                found[name] = (head, entry, tail)
        return found

    def essence(self):
        """What must come back from assembly. Where the sections lie is up to the linker."""
        return {"flags": self.flags, "instructions": self.sections[".text"],
                "descriptors": self.descriptors(), "metadata": self.notes}
