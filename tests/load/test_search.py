"""Which file each name leads to, by each platform's rules."""

import os

import pytest

import bfdpy
from benchmarks.load_sweep import found_libraries, listed_libraries
from tests.load.images import found, stub
from tests.toolchain import need, run, tool


def check_like_ldd(main, paths=(), preload=()):
    env = {"LD_LIBRARY_PATH": ":".join(map(str, paths))}
    options = ("--preload", ":".join(map(str, preload))) if preload else ()
    env["LD_TRACE_LOADED_OBJECTS"] = "1"
    theirs = listed_libraries(run(need("/lib64/ld-linux-x86-64.so.2"), *options, main, env=env))
    assert found_libraries(main, library_paths=paths, preload=preload) == theirs != []


@pytest.mark.parametrize("inherited", [False, True])
@pytest.mark.parametrize("with_paths", [False, True])
def test_rpath_against_runpath(inherited, with_paths, tmp_path):
    for folder in ("own", "given"):
        stub(tmp_path / folder / "a.so", "elf", ["deep.so"])
        stub(tmp_path / folder / "deep.so", "elf")
    main = stub(tmp_path / "main", "elf", ["a.so"], ["${ORIGIN}/own"], inherited=inherited)
    paths = [tmp_path / "given"] * with_paths
    folder = "given" if with_paths and not inherited else "own"
    assert found(bfdpy.dependencies(main, library_paths=paths), tmp_path) == {
        "a.so": f"{folder}/a.so",
        "deep.so": f"{folder}/deep.so" if inherited or with_paths else None,
    }
    check_like_ldd(main, paths)


def test_order_cycles_sonames_and_foreign_files(tmp_path):
    stub(tmp_path / "arm/a.so", "elf", cpu="aarch64")
    stub(tmp_path / "x/a.so", "elf", ["c.so", "gone.so", "b.so"], ["$ORIGIN"], soname="real-a.so")
    stub(tmp_path / "x/b.so", "elf", ["real-a.so", "gone.so", "link.so", "d.so"], ["$ORIGIN"])
    for name in ("c.so", "d.so", "early.so"):
        stub(tmp_path / "x" / name, "elf", ["a.so"])
    (tmp_path / "x/link.so").symlink_to("c.so")
    main = stub(tmp_path / "main", "elf", ["a.so", "b.so"], ["$ORIGIN/arm", "$ORIGIN/x"])
    libraries = bfdpy.dependencies(main)
    assert libraries.names() == ["a.so", "b.so", "c.so", "gone.so", "d.so"]
    assert libraries["link.so"] is libraries["c.so"]
    assert libraries["a.so"].rule == "runpath"
    assert "another CPU" in libraries["a.so"].tried[0].problem
    assert libraries.missing == [libraries["gone.so"]]
    assert "needed by a.so, b.so" in libraries["gone.so"].explanation
    assert f"tried {tmp_path}/x/gone.so (runpath): no such" in libraries["gone.so"].explanation
    assert "\n    gone.so => not found\n" in libraries.tree()
    assert [module.name for module in bfdpy.load(main).modules[1:]] == [
        "a.so",
        "b.so",
        "c.so",
        "d.so",
    ]
    check_like_ldd(main)
    check_like_ldd(main, preload=["early.so", tmp_path / "x/d.so"])


def test_filters_come_first(tmp_path):
    stub(tmp_path / "real.so", "elf")
    with bfdpy.open_binary(stub(tmp_path / "filter.so", "elf", [], ["$ORIGIN"])) as binary:
        binary.native.dynamic["DT_FILTER"] = "real.so"
        binary.save(tmp_path / "filter.so")
    main = stub(tmp_path / "main", "elf", ["filter.so"], ["$ORIGIN"])
    assert bfdpy.dependencies(main).names() == ["real.so", "filter.so"]
    check_like_ldd(main)


def test_a_damaged_file_ends_glibcs_search(tmp_path):
    (tmp_path / "a.so").write_text("INPUT(a.so.1)")
    stub(tmp_path / "later/a.so", "elf")
    main = stub(tmp_path / "main", "elf", ["a.so"], ["$ORIGIN", "$ORIGIN/later"])
    (library,) = bfdpy.dependencies(main)
    assert library.is_missing
    assert "not in a known format" in library.tried[-1].problem


@pytest.mark.parametrize("name", ["ls", "gdb", "clang"])
def test_system_programs(name):
    need("/lib64/ld-linux-x86-64.so.2")
    path = os.path.realpath(tool(name))
    assert found_libraries(path) == listed_libraries(run("ldd", path))


def test_a_sysroots_configuration(tmp_path):
    (tmp_path / "etc/conf.d").mkdir(parents=True)
    (tmp_path / "etc/ld.so.conf").write_bytes(b"\xef\xbb\xbfinclude conf.d/*.conf\r\n")
    (tmp_path / "etc/conf.d/a.conf").write_text("# note\n/opt/lib # too\ninclude /etc/ld.so.conf\n")
    places = {"liba.so": "opt/lib", "b.so": "usr/lib64", "c.so": "app/lib64", "d.so": "given"}
    for name, folder in places.items():
        stub(tmp_path / folder / name, "elf")
    stub(tmp_path / "opt/lib/glibc-hwcaps/x86-64-v3/liba.so", "elf")
    stub(tmp_path / "app/main", "elf", list(places), ["$ORIGIN/$LIB"])
    expected = {name: f"{folder}/{name}" for name, folder in places.items()}
    for top in ("", tmp_path):  # As the target spells them, and as this machine does.
        libraries = bfdpy.dependencies(f"{top}/app/main", tmp_path, [f"{top}/given"])
        assert found(libraries, tmp_path) == expected
    assert [each.rule for each in libraries] == [
        "ld.so.conf",
        "default path",
        "runpath",
        "library path",
    ]

    run(need("/sbin/ldconfig"), "-X", "-r", tmp_path, "-f", "/dev/null", "/opt/lib", status=None)
    need(tmp_path / "etc/ld.so.cache")
    for hwcaps, folder in (([], "/opt/lib"), (["x86-64-v3"], "/opt/lib/glibc-hwcaps/x86-64-v3")):
        library = bfdpy.dependencies("/app/main", tmp_path, hwcaps=hwcaps)["liba.so"]
        assert (library.rule, library.target_path) == ("cache", f"{folder}/liba.so")


@pytest.mark.parametrize("format", ["elf", "macho", "pe"])
def test_nothing_leads_out_of_the_root(format, tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    secret = stub(outside / "secret.so", format)
    stub(root / "store/real.so", format)
    links = {"absolute.so": secret, "climbing.so": "../../outside/secret.so", "loop.so": "loop.so"}
    links |= {"inside.so": "/store/real.so", "door": outside}
    (root / "lib").mkdir()
    for name, target in links.items():
        (root / "lib" / name).symlink_to(target)
    os.mkfifo(root / "lib/pipe.so")
    names = [name for name in links if name != "door"] + ["pipe.so", "secret.so"]
    anchor = {"elf": "$ORIGIN", "macho": "@loader_path"}.get(format)
    rpaths = [f"{anchor}/../../outside", str(outside), "/lib/door", "../outside"] if anchor else []
    names += [str(secret), "../outside/secret.so"] if anchor else []
    main = stub(root / "bin/main", format, names, rpaths)
    libraries = bfdpy.dependencies(main, root, ["/lib", outside, "/../outside", root / "lib/door"])
    assert found(libraries, root) == dict.fromkeys(names) | {"inside.so": "store/real.so"}
    assert libraries["inside.so"].path == str((root / "store/real.so").resolve())
    with pytest.raises(FileNotFoundError):
        bfdpy.dependencies(root / "lib/absolute.so", root)
    stranger = stub(outside / "main", format, ["secret.so"], [anchor] if anchor else [])
    assert bfdpy.dependencies(stranger, root)[0].is_missing
    assert "no such file within the root" in libraries["secret.so"].explanation


def test_other_spellings_of_a_file_in_the_root(tmp_path, monkeypatch):
    stub(tmp_path / "root/bin/a.so", "elf")
    stub(tmp_path / "root/bin/main", "elf", ["a.so"], ["$ORIGIN"])
    stub(tmp_path / "work/bin/main", "elf", ["other.so"])
    (tmp_path / "work/short").symlink_to("../root/bin")
    monkeypatch.chdir(tmp_path / "work")
    for path in ("../root/bin/main", "short/main", "/bin/main"):
        assert found(bfdpy.dependencies(path, "../root"), tmp_path) == {"a.so": "root/bin/a.so"}
    assert bfdpy.dependencies("bin/main", "../root").names() == ["other.so"]


def test_a_list_needs_an_object(tmp_path):
    with pytest.raises(bfdpy.InvalidValueError, match="by itself"):
        bfdpy.load([stub(tmp_path / "a.so", "elf")])


def test_musl(tmp_path):
    stub(tmp_path / "own/a.so", "elf", ["deep.so", "libpthread.so.0"])
    stub(tmp_path / "own/deep.so", "elf")
    stub(tmp_path / "own/b.so", "elf")
    stub(tmp_path / "given/b.so", "elf")
    main = stub(tmp_path / "main", "elf", ["a.so", "b.so", "libc.so"], ["$ORIGIN/own"])
    loader = need("/lib/ld-musl-x86_64.so.1")
    output = run(loader, "--list", main, env={"LD_LIBRARY_PATH": str(tmp_path / "given")})
    theirs = [path for name, path in listed_libraries(output) if not name.startswith("ld-")]
    ours = found_libraries(main, library_paths=[tmp_path / "given"])
    assert [path for _, path in ours] == list(dict.fromkeys(theirs))
    assert [name for name, _ in ours] == ["a.so", "b.so", "libc.so", "deep.so"]


def test_dyld(tmp_path):
    thin = [
        stub(tmp_path / "lib/a", "macho", ["@rpath/deep"], cpu=cpu).read_bytes()
        for cpu in ("aarch64", "x86_64")
    ]
    bfdpy.Universal.new(thin).save(tmp_path / "lib/a")
    stub(tmp_path / "lib/deep", "macho", ["@loader_path/../deepest"])
    stub(tmp_path / "deepest", "macho")
    stub(tmp_path / "arm/b", "macho", cpu="aarch64")
    stub(tmp_path / "lib/b", "macho", ["@rpath/late"])
    stub(tmp_path / "lib/late", "macho")
    system = "/usr/lib/libSystem.B.dylib"
    needs = ["@rpath/a", "@rpath/b", system, "@rpath/gone"]
    main = bfdpy.open_binary(
        stub(tmp_path / "bin/main", "macho", needs, ["/arm", "@loader_path/../lib"])
    )
    main.native.link_library("@rpath/gone", "weak")
    libraries = bfdpy.dependencies(main, tmp_path)
    assert list(found(libraries, tmp_path).values()) == [
        *("lib/a", "lib/b", None, None),
        *("lib/deep", "deepest", "lib/late"),
    ]
    assert libraries["@rpath/a"].binary.arch.name == "x86_64"
    assert libraries[system].is_system
    assert [(each.name, each.is_weak) for each in libraries.missing] == [("@rpath/gone", True)]
    assert bfdpy.dependencies(tmp_path / "lib/a", arch="arm64").main.binary.arch.name == "aarch64"


def test_executable_path(tmp_path):
    stub(tmp_path / "App/Frameworks/a", "macho", ["@executable_path/b"])
    stub(tmp_path / "App/MacOS/b", "macho")
    path = stub(
        tmp_path / "App/MacOS/main", "macho", ["@rpath/a"], ["@executable_path/../Frameworks"]
    )
    assert "only a program" in bfdpy.dependencies(path)[0].tried[0].problem
    with bfdpy.open_binary(path) as binary:
        binary.native.header.filetype = 2  # MH_EXECUTE
        binary.save(path)
    (tmp_path / "link").symlink_to(path)
    paths = found(bfdpy.dependencies(tmp_path / "link"), tmp_path)
    assert list(paths.values()) == ["App/Frameworks/a", "App/MacOS/b"]


def test_windows(tmp_path):
    stub(tmp_path / "App/Own.DLL", "pe", ["deep.dll"])
    for name in ("App/KERNEL32.dll", "App/deep.dll", "Tools/tool.dll"):
        stub(tmp_path / name, "pe")
    stub(tmp_path / "App/tool.dll", "pe", cpu="aarch64")
    needs = ["own.dll", "kernel32.dll", "TOOL.dll", "api-ms-win-crt-heap-l1-1-0.dll", "gone.dll"]
    main = stub(tmp_path / "App/main.exe", "pe", needs)
    libraries = bfdpy.dependencies(main, tmp_path, ["/tools"])
    paths = ["App/Own.DLL", "App/deep.dll", None, "Tools/tool.dll", None, None]
    assert list(found(libraries, tmp_path).values()) == paths
    assert [each.name for each in libraries.missing] == ["gone.dll"]

    stub(tmp_path / "App/ntdll.dll", "pe")
    assert bfdpy.dependencies(main, tmp_path)["kernel32.dll"].target_path == "/App/kernel32.dll"
    stub(tmp_path / "windows/system32/kernel32.dll", "pe")
    assert bfdpy.dependencies(main, tmp_path)["kernel32.dll"].path.endswith("system32/kernel32.dll")


def test_bad_arguments(tmp_path):
    main = stub(tmp_path / "main", "elf", ["\x1b[2J.so"])
    assert "\x1b" not in bfdpy.dependencies(main).tree() + bfdpy.dependencies(main)[0].explanation
    for options in ({"library_paths": "/lib"}, {"root": main}, {"system": "dyld"}, {"colour": 1}):
        with pytest.raises(bfdpy.InvalidValueError):
            bfdpy.dependencies(main, **options)
    with pytest.raises(bfdpy.UnsupportedError, match="not a program or library"):
        bfdpy.dependencies(bfdpy.new("elf", "x86_64"))


def test_an_endless_search_is_refused(tmp_path):
    names = [f"{number}.so" for number in range(1000)]
    with pytest.raises(bfdpy.LimitError, match="searches"):
        bfdpy.dependencies(stub(tmp_path / "main", "elf", names, names))
