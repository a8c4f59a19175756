"""evloom for Conan 2: conan create packaging/conan"""

import os
import re

from conan import ConanFile
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout
from conan.tools.files import copy, load, rmdir


class Evloom(ConanFile):
    name = "evloom"
    description = "An event loop, and a drop-in for libev"
    license = "BSD-2-Clause"
    provides = "libev"
    package_type = "shared-library"
    settings = "os", "arch", "compiler", "build_type"
    generators = "CMakeDeps", "PkgConfigDeps"
    options = {"cxx": [True, False], "tls": [True, False], "dns": [True, False]}
    default_options = {"cxx": True, "tls": False, "dns": False}

    @property
    def top(self):
        return os.path.join(self.recipe_folder, "..", "..")

    def set_version(self):
        project = load(self, os.path.join(self.top, "CMakeLists.txt"))
        self.version = re.search(r"project\(evloom VERSION ([\d.]+)", project)[1]

    def export_sources(self):
        folders = [f"{name}/*" for name in ("cmake", "docs", "include", "man", "src")]
        for pattern in ("CMakeLists.txt", "LICENSE", "README.md", *folders):
            copy(self, pattern, self.top, self.export_sources_folder)

    def config_options(self):
        if self.settings.os not in ("Linux", "Macos", "FreeBSD"):
            self.options.cxx = False

    def has(self, part):
        return bool(self.options.cxx) and bool(self.options.get_safe(part))

    def requirements(self):
        if self.has("tls"):
            self.requires("openssl/[>=3 <4]")
        if self.has("dns"):
            self.requires("c-ares/[>=1.18 <2]")

    def layout(self):
        cmake_layout(self)

    def generate(self):
        toolchain = CMakeToolchain(self)
        for part in ("cxx", "tls", "dns"):
            toolchain.cache_variables[f"EVLOOM_{part.upper()}"] = self.has(part)
        for name in ("BUILD_TESTING", "EVLOOM_TOOLS", "EVLOOM_EXAMPLES"):
            toolchain.cache_variables[name] = False
        toolchain.generate()

    def build(self):
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self):
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, os.path.join(self.package_folder, "licenses"))
        for folder in ("lib/cmake", "lib/pkgconfig", "share"):
            rmdir(self, os.path.join(self.package_folder, folder))
        # Conan finds a library by its name, which the archive shares with the shared one.
        folder = os.path.join(self.package_folder, "lib")
        os.rename(os.path.join(folder, "libev.a"), os.path.join(folder, "libev_static.a"))

    def package_info(self):
        self.cpp_info.set_property("cmake_target_name", "evloom::all")
        parts = {"ev": ("ev", []), "ev_static": ("ev_static", [])}
        if self.has("cxx"):
            parts["evloom"] = ("evloom", ["ev"])
        if self.has("tls"):
            parts["tls"] = ("evloom-tls", ["evloom", "openssl::ssl"])
        if self.has("dns"):
            parts["dns"] = ("evloom-dns", ["evloom", "c-ares::cares"])
        for name, (library, needs) in parts.items():
            component = self.cpp_info.components[name]
            component.set_property("cmake_target_name", f"evloom::{name}")
            component.libs = [library]
            component.requires = needs
            component.system_libs = ["pthread"]
