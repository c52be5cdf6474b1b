// Where a dump's bytes come from.
#pragma once

#include <sys/stat.h>

#include <cerrno>

#include "../common.h"

namespace mgb {
namespace serialization {

class InputFile {
public:
    static std::unique_ptr<InputFile> make_fs(const char* path) {
        detail::require(path, "the path is null");
        std::unique_ptr<InputFile> result(new InputFile);
        result->path_ = path;
        FILE* file = std::fopen(path, "rbe");
        if (!file) result->fail();
        result->file_.reset(file, [](FILE* open) { std::fclose(open); });
        return result;
    }

    // The memory must be valid during GraphLoader::load, which copies it.
    static std::unique_ptr<InputFile> make_mem_proxy(const void* data, size_t size) {
        return make_mem_proxy(std::shared_ptr<void>(const_cast<void*>(data), [](void*) {}), size);
    }
    static std::unique_ptr<InputFile> make_mem_proxy(std::shared_ptr<void> data, size_t size,
                                                     bool /*writable*/ = true) {
        std::unique_ptr<InputFile> result(new InputFile);
        result->data_ = std::move(data);
        result->size_ = size;
        return result;
    }

private:
    friend class GraphLoader;

    InputFile() = default;

    [[noreturn]] void fail() const {
        throw MegBrainError("cannot read \"" + path_ + "\": " + std::strerror(errno),
                            LITE_ERROR_FILE);
    }

    void load_into(::lite::Network& network) {
        if (!file_) return network.load_model(data_.get(), size_);
        // The file that was opened, even if its name has gone since.
        std::string opened = "/proc/self/fd/" + std::to_string(fileno(file_.get()));
        network.load_model(is_at(path_) ? path_ : opened);
    }

    bool is_at(const std::string& path) const {
        struct stat named, opened;
        return !stat(path.c_str(), &named) && !fstat(fileno(file_.get()), &opened) &&
               named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
    }

    std::string path_;
    std::shared_ptr<FILE> file_;
    std::shared_ptr<void> data_;
    size_t size_ = 0;
};

struct OutputFile {
    template <class... Arguments>
    static std::unique_ptr<OutputFile> make_fs(Arguments&&...) {
        return detail::build_graph<Arguments...>(), nullptr;
    }
};

}  // namespace serialization
}  // namespace mgb
