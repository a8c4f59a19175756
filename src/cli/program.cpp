#include "cli/program.hpp"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "cli/descriptor.hpp"
#include "cli/text.hpp"

namespace evloom::cli {
namespace {

class elf_file {
 public:
  explicit elf_file(const std::string& path) : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    elf_version(EV_CURRENT);
    if (file_) elf_.reset(elf_begin(file_.get(), ELF_C_READ_MMAP, nullptr));
    if (elf_ && !gelf_getehdr(elf_.get(), &header_)) elf_.reset();
  }

  explicit operator bool() const { return elf_ != nullptr; }

  bool is_for_same_machine(const elf_file& other) const {
    return header_.e_machine == other.header_.e_machine &&
           header_.e_ident[EI_CLASS] == other.header_.e_ident[EI_CLASS];
  }

  bool has_interpreter() const {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf_.get(), i, &segment); ++i)
      if (segment.p_type == PT_INTERP) return true;
    return false;
  }

  // Stripping removes the symbols, but not the variable that every libev reads, nor its messages.
  // The variable alone could be a program's that sets it.
  bool contains_libev() const {
    std::size_t size = 0;
    const char* bytes = elf_rawfile(elf_.get(), &size);
    const std::string_view image(bytes, size);
    const auto has = [&](const char* text) { return image.find(text) != std::string_view::npos; };
    return has("LIBEV_FLAGS") && (has("(libev) ") || has("evloom: "));
  }

  bool names(GElf_Sxword tag, std::string_view file_name_start) const {
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section));) {
      GElf_Shdr header;
      if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNAMIC) continue;
      Elf_Data* data = elf_getdata(section, nullptr);
      GElf_Dyn entry;
      for (int i = 0; gelf_getdyn(data, i, &entry); ++i) {
        if (entry.d_tag != tag) continue;
        const char* path = elf_strptr(elf_.get(), header.sh_link, entry.d_un.d_val);
        if (path && std::string_view(basename(path)).starts_with(file_name_start)) return true;
      }
    }
    return false;
  }

 private:
  descriptor file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  GElf_Ehdr header_{};
};

// 0, or why execve would fail.
int execution_error(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return S_ISREG(status.st_mode) && access(path.c_str(), X_OK) == 0 ? 0 : EACCES;
}

std::string find_on_path(const std::string& name) {
  int error = ENOENT;
  if (name.find('/') != std::string::npos) {
    error = execution_error(name);
    if (error == 0) return name;
  } else {
    const char* variable = std::getenv("PATH");
    const std::string folders = variable ? variable : "/bin:/usr/bin";
    for (std::size_t start = 0, end = 0; start <= folders.size(); start = end + 1) {
      end = std::min(folders.find(':', start), folders.size());
      std::string path = (end == start ? "." : folders.substr(start, end - start)) + '/';
      path += name;
      const int result = execution_error(path);
      if (result == 0) return path;
      if (result == EACCES && access(path.c_str(), F_OK) == 0) error = EACCES;
    }
  }
  throw failure("cannot run '" + name + "': " + std::strerror(error),
                error == ENOENT ? not_found_status : not_executable_status);
}

// The kernel does not take a carriage return for a space, so it is part of the name.
std::string interpreter_of(const std::string& script) {
  const descriptor file(open(script.c_str(), O_RDONLY | O_CLOEXEC));
  char start[256] = {};
  if (read(file.get(), start, sizeof start - 1) < 0 || std::strncmp(start, "#!", 2) != 0) return "";
  const char* name = start + 2 + std::strspn(start + 2, " \t");
  return {name, std::strcspn(name, " \t\n")};
}

// What makes the kernel set AT_SECURE for this user, or null.
const char* privilege_gained(const std::string& path) {
  struct stat status {};
  struct statvfs mount {};
  if (stat(path.c_str(), &status) != 0 || statvfs(path.c_str(), &mount) != 0) return nullptr;
  if (mount.f_flag & ST_NOSUID) return nullptr;
  if ((status.st_mode & S_ISUID) && status.st_uid != getuid()) return "is setuid";
  if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getgid())
    return "is setgid";
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0)
    return "has file capabilities";
  return nullptr;
}

}  // namespace

program examine_program(const std::string& name) {
  program found;
  found.path = find_on_path(name);
  const elf_file elf(found.path);
  const bool is_script = !elf && access(found.path.c_str(), R_OK) == 0;
  if (is_script) {
    found.interpreter = interpreter_of(found.path);
    return found;
  }

  std::string cause;
  if (const char* privilege = privilege_gained(found.path)) {
    cause = std::string(privilege) + ", so the loader ignores the request to load evloom";
    found.refuses_preloading = true;
  } else if (!elf) {
    return found;
  } else if (!elf.is_for_same_machine(elf_file("/proc/self/exe"))) {
    cause = "is built for another architecture, so its loader cannot load evloom";
    found.refuses_preloading = true;
  } else {
    found.links_libev = elf.names(DT_NEEDED, "libev.so");
    const bool is_the_loader = elf.names(DT_SONAME, "ld");
    if (!found.links_libev && elf.contains_libev()) {
      cause = "links libev statically, so evloom cannot take its place";
    } else if (!elf.has_interpreter() && !is_the_loader) {
      cause = "is a static executable, so nothing can be loaded into it";
    }
  }
  if (!cause.empty()) found.obstacle = name + ' ' + cause + "; it runs unobserved";
  return found;
}

}  // namespace evloom::cli
