@echo off
title corneafed
if not exist "%~dp0python\python.exe" goto packed
setlocal
if not defined CORNEAFED_STATE set "CORNEAFED_STATE=%LOCALAPPDATA%\corneafed"
echo Opening corneafed in your browser. The first time can take a minute.
"%~dp0python\python.exe" -m corneafed console
if errorlevel 1 pause
exit /b

:packed
echo Unpack the zip first: right-click it and choose Extract All. Then open the new folder.
pause
exit /b 1
